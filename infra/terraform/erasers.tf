# All that `headrace erase` needs, for the people or accounts in `erasers`.

locals {
  erasers = { for member in distinct(var.erasers) : member => regex("^(?P<kind>[^:]+):(?P<name>.+)$", member) }
}

resource "google_project_iam_member" "eraser" {
  for_each = local.erasers

  project = local.project
  role    = "roles/bigquery.jobUser"
  member  = each.key

  depends_on = [google_project_service.api]
}

resource "google_bigquery_dataset_access" "eraser" {
  for_each = local.erasers

  project        = local.project
  dataset_id     = local.dataset
  role           = "roles/bigquery.dataEditor"
  user_by_email  = contains(["user", "serviceAccount"], each.value.kind) ? each.value.name : null
  group_by_email = each.value.kind == "group" ? each.value.name : null
  iam_member     = startswith(each.value.kind, "principal") ? each.key : null

  depends_on = [google_bigquery_dataset.dataset]
}

# Listing is a permission on the whole bucket. This role shows the objects' names, and not their contents.
resource "google_storage_bucket_iam_member" "eraser_lists" {
  for_each = local.erasers

  bucket = local.bucket
  role   = "roles/storage.legacyBucketReader"
  member = each.key

  depends_on = [google_storage_bucket.bucket]
}

resource "google_storage_bucket_iam_member" "eraser_rewrites" {
  for_each = local.erasers

  bucket = local.bucket
  role   = "roles/storage.objectUser"
  member = each.key

  condition {
    title      = "Under ${substr(local.archive_prefix, 0, 90)}"
    expression = "resource.name.startsWith(\"projects/_/buckets/${local.bucket}/objects/${local.archive_prefix}/\")"
  }

  depends_on = [google_storage_bucket.bucket]
}

resource "google_pubsub_subscription_iam_member" "eraser" {
  for_each = local.erasers

  project      = local.project
  subscription = google_pubsub_subscription.dead_letter.name
  role         = "roles/pubsub.subscriber"
  member       = each.key
}

resource "google_pubsub_topic_iam_member" "eraser" {
  for_each = local.erasers

  project = local.project
  topic   = google_pubsub_topic.dead_letter.name
  role    = "roles/pubsub.publisher"
  member  = each.key
}

# The `erase` job reads its values from a file here, so that none is among an execution's arguments.
resource "google_storage_bucket_iam_member" "eraser_requests" {
  for_each = local.erasers

  bucket = local.bucket
  role   = "roles/storage.objectUser"
  member = each.key

  condition {
    title      = "Requests for erasure"
    expression = "resource.name.startsWith(\"projects/_/buckets/${local.bucket}/objects/erasure-requests/\")"
  }

  depends_on = [google_storage_bucket.bucket]
}

resource "google_project_iam_member" "erase_launches" {
  for_each = var.replay_on_dataflow ? local.erase_job : toset([])

  project = local.project
  role    = "projects/${local.project}/roles/${google_project_iam_custom_role.launch[0].role_id}"
  member  = local.members.erase

  depends_on = [google_service_account.job]
}

resource "google_service_account_iam_member" "erase_uses_workers" {
  for_each = var.replay_on_dataflow ? local.erase_job : toset([])

  service_account_id = "projects/${local.project}/serviceAccounts/${local.emails.consume}"
  role               = "roles/iam.serviceAccountUser"
  member             = local.members.erase

  depends_on = [google_service_account.job]
}
