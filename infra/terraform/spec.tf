# The spec's settings and the names that follow from them. A test holds them equal to those that the commands use.

locals {
  spec = yamldecode(file(var.spec))
  name = local.spec.name

  # An environment's keys replace the spec's, unless they are blank. headrace/spec/environments.py does the same.
  overlay = try(local.spec.environments[var.environment], {})
  gcp = merge(
    try({ for key, value in local.spec.gcp : key => value }, {}),
    try({ for key, value in local.overlay.gcp : key => value if value != null }, {}),
  )

  project  = local.gcp.project
  region   = local.gcp.region
  bucket   = local.gcp.bucket
  dataset  = try(coalesce(local.gcp.dataset), local.name)
  location = try(coalesce(local.gcp.location), local.region)
  timezone = try(coalesce(local.spec.timezone), "UTC")
  lookups  = try(values(local.spec.lookups), [])

  existing_topic = try(coalesce(local.overlay.topic), coalesce(local.spec.topic), local.gcp.topic, null)
  image          = try(local.gcp.image, null)
  kms_key        = try(local.gcp.kms_key, null)
  network        = try(local.gcp.network, null)
  subnetwork     = try(local.gcp.subnetwork, null)
  public_ips     = try(tobool(coalesce(local.gcp.public_ips)), true)
  worker_account = try(local.gcp.service_account, null)

  topic_name     = coalesce(local.existing_topic, local.name)
  topic          = strcontains(local.topic_name, "/") ? local.topic_name : "projects/${local.project}/topics/${local.topic_name}"
  archive_prefix = "archive/${local.name}"

  # Accounts, jobs and buckets take short lower-case names. The hash keeps apart two names that would shorten alike.
  hyphenated = lower(replace(local.name, "_", "-"))
  slug = (
    can(regex("^[a-z][a-z0-9_]{0,18}[a-z0-9]$", local.name))
    ? local.hyphenated
    : "${trimsuffix(substr(local.hyphenated, 0, 13), "-")}-${substr(sha256(local.name), 0, 6)}"
  )
  stream_job    = "${local.hyphenated}${lower(local.name) == local.name ? "" : "-${substr(sha256(local.name), 0, 6)}"}-consume"
  bucket_prefix = "${reverse(split(":", local.project))[0]}-${local.slug}"
  labels        = { headrace = local.slug }

  data_policy = var.delete_data_on_destroy ? "DELETE" : "ABANDON"
}

resource "google_project_service" "api" {
  for_each = toset(concat(
    [
      "artifactregistry", "bigquery", "bigquerystorage", "cloudresourcemanager", "cloudscheduler", "compute",
      "dataflow", "iam", "logging", "monitoring", "pubsub", "run", "storage",
    ],
    var.load_on_arrival ? ["eventarc", "workflowexecutions", "workflows"] : [],
    local.kms_key == null ? [] : ["cloudkms"],
  ))

  project            = local.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false

  lifecycle {
    precondition {
      condition     = var.environment == null || try(contains(keys(local.spec.environments), var.environment), false)
      error_message = "The spec has no environment of that name. Choose one of its `environments`."
    }

    precondition {
      condition     = can(regex("^[A-Za-z][A-Za-z0-9_]{2,}$", local.name)) && !contains(["true", "false"], tostring(local.name))
      error_message = "On Google Cloud the spec's `name` needs three characters or more, and quotes if YAML could read it as yes or no."
    }
  }
}
