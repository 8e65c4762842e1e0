# One account for each job, and all that it may do. Grants only add members, so they never remove anyone else's.

locals {
  purposes = merge(
    {
      consume  = "Dataflow workers"
      replay   = "Daily replay"
      load     = "Loads of files"
      audit    = "Audits"
      schedule = "Starts the daily replay"
    },
    { for job in local.erase_job : job => "Erasures" },
    var.load_on_arrival ? { arrival = "Starts a load for each new file" } : {},
  )
  account_domain = "${join(".", reverse(split(":", local.project)))}.iam.gserviceaccount.com"
  own_emails     = { for job, _ in local.purposes : job => "${local.slug}-${job}@${local.account_domain}" }
  emails         = merge(local.own_emails, { consume = coalesce(local.worker_account, local.own_emails.consume) })
  members        = { for job, email in local.emails : job => "serviceAccount:${email}" }

  erase_job  = length(var.erasers) > 0 ? toset(["erase"]) : toset([])
  batch_jobs = setunion(["replay", "load", "audit"], local.erase_job)
  role_id    = "headrace_${replace(local.slug, "-", "_")}"

  project_grants = concat(
    [{ job = "consume", role = "dataflow.worker" }],
    [for job in local.batch_jobs : { job = job, role = "bigquery.jobUser" }],
    var.load_on_arrival ? [for role in ["eventarc.eventReceiver", "workflows.invoker", "logging.logWriter"] : { job = "arrival", role = role }] : [],
  )

  # The stream can add to the archive, but neither replace nor delete.
  archive_grants = concat(
    [
      { job = "consume", role = "objectCreator", prefix = local.archive_prefix },
      { job = "consume", role = "objectUser", prefix = "dataflow" },
    ],
    [for job in local.batch_jobs : { job = job, role = "objectUser", prefix = local.archive_prefix }],
    [for job in setunion(["replay"], local.erase_job) : { job = job, role = "objectUser", prefix = "dataflow" } if var.replay_on_dataflow],
  )

  # Lookup tables outside the pipeline's dataset, as [project, dataset, table].
  lookup_tables = {
    for table in distinct(compact([for lookup in local.lookups : try(lookup.table, null)])) :
    table => length(split(".", table)) == 3 ? split(".", table) : split(".", "${local.project}.${table}")
    if strcontains(table, ".")
  }
}

resource "google_service_account" "job" {
  for_each = { for job, purpose in local.purposes : job => purpose if local.emails[job] == local.own_emails[job] }

  project      = local.project
  account_id   = "${local.slug}-${each.key}"
  display_name = "Headrace ${local.slug}: ${each.value}"

  depends_on = [google_project_service.api]
}

resource "google_project_iam_member" "job" {
  for_each = { for grant in local.project_grants : "${grant.job} ${grant.role}" => grant }

  project = local.project
  role    = "roles/${each.value.role}"
  member  = local.members[each.value.job]

  depends_on = [google_service_account.job]
}

resource "google_pubsub_subscription_iam_member" "consume" {
  for_each = toset(["roles/pubsub.subscriber", "roles/pubsub.viewer"])

  project      = local.project
  subscription = google_pubsub_subscription.consumer.name
  role         = each.key
  member       = local.members.consume

  depends_on = [google_service_account.job]
}

resource "google_pubsub_topic_iam_member" "dead_letter" {
  project = local.project
  topic   = google_pubsub_topic.dead_letter.name
  role    = "roles/pubsub.publisher"
  member  = local.members.consume

  depends_on = [google_service_account.job]
}

# The daily replay lets dead letters expire, and an erasure drops them. What remains of a split message is sent again.
resource "google_pubsub_subscription_iam_member" "drops_letters" {
  for_each = setunion(["replay"], local.erase_job)

  project      = local.project
  subscription = google_pubsub_subscription.dead_letter.name
  role         = "roles/pubsub.subscriber"
  member       = local.members[each.key]

  depends_on = [google_service_account.job]
}

resource "google_pubsub_topic_iam_member" "resends_letters" {
  for_each = setunion(["replay"], local.erase_job)

  project = local.project
  topic   = google_pubsub_topic.dead_letter.name
  role    = "roles/pubsub.publisher"
  member  = local.members[each.key]

  depends_on = [google_service_account.job]
}

resource "google_artifact_registry_repository_iam_member" "consume" {
  project    = local.project
  location   = local.region
  repository = google_artifact_registry_repository.images.repository_id
  role       = "roles/artifactregistry.reader"
  member     = local.members.consume

  depends_on = [google_service_account.job]
}

# Listing is a permission on the whole bucket: no condition on names can grant it.
resource "google_storage_bucket_iam_member" "read" {
  for_each = merge(
    { for job in setunion(local.batch_jobs, ["consume"]) : "${job} archive" => { job = job, bucket = local.bucket } },
    { for job in local.batch_jobs : "${job} spec" => { job = job, bucket = local.buckets.spec } },
    { "load inbox" = { job = "load", bucket = local.buckets.inbox } },
  )

  bucket = each.value.bucket
  role   = "roles/storage.objectViewer"
  member = local.members[each.value.job]

  depends_on = [google_service_account.job, google_storage_bucket.bucket]
}

# A BigQuery load job needs storage.buckets.get on the bucket of its files, and no role on objects has that.
resource "google_storage_bucket_iam_member" "describe" {
  for_each = local.batch_jobs

  bucket = local.bucket
  role   = "roles/storage.legacyBucketReader"
  member = local.members[each.key]

  depends_on = [google_service_account.job, google_storage_bucket.bucket]
}

resource "google_storage_bucket_iam_member" "write" {
  for_each = { for grant in local.archive_grants : "${grant.job} ${grant.prefix}" => grant }

  bucket = local.bucket
  role   = "roles/storage.${each.value.role}"
  member = local.members[each.value.job]

  condition {
    title      = "Under ${substr(each.value.prefix, 0, 90)}"
    expression = "resource.name.startsWith(\"projects/_/buckets/${local.bucket}/objects/${each.value.prefix}/\")"
  }

  depends_on = [google_service_account.job, google_storage_bucket.bucket]
}

# The narrowest predefined role that can append, dataEditor, can also drop every table.
resource "google_project_iam_custom_role" "append" {
  project     = local.project
  role_id     = "${local.role_id}_append"
  title       = "Headrace ${local.slug}: append rows"
  permissions = ["bigquery.datasets.get", "bigquery.tables.get", "bigquery.tables.updateData"]

  depends_on = [google_project_service.api]
}

# Not google_bigquery_dataset_iam_member, which would remove the dataset's authorized views.
resource "google_bigquery_dataset_access" "job" {
  for_each = merge(
    { consume = "projects/${local.project}/roles/${google_project_iam_custom_role.append.role_id}" },
    { for job in local.batch_jobs : job => "roles/bigquery.dataEditor" },
  )

  project       = local.project
  dataset_id    = local.dataset
  role          = each.value
  user_by_email = local.emails[each.key]

  depends_on = [google_service_account.job, google_bigquery_dataset.dataset]
}

resource "google_bigquery_table_iam_member" "lookup" {
  for_each = {
    for pair in setproduct(local.batch_jobs, keys(local.lookup_tables)) :
    join(" ", pair) => { job = pair[0], table = local.lookup_tables[pair[1]] }
  }

  project    = each.value.table[0]
  dataset_id = each.value.table[1]
  table_id   = each.value.table[2]
  role       = "roles/bigquery.dataViewer"
  member     = local.members[each.value.job]

  depends_on = [google_service_account.job]
}

# The predefined role, dataflow.developer, can also start Cloud Build builds, which run as another account.
resource "google_project_iam_custom_role" "launch" {
  count = var.replay_on_dataflow ? 1 : 0

  project = local.project
  role_id = "${local.role_id}_launch"
  title   = "Headrace ${local.slug}: run Dataflow jobs"
  permissions = [
    "compute.machineTypes.get", "compute.projects.get", "compute.regions.list", "compute.zones.list",
    "dataflow.jobs.cancel", "dataflow.jobs.create", "dataflow.jobs.get", "dataflow.jobs.list",
    "dataflow.messages.list", "dataflow.metrics.get", "resourcemanager.projects.get",
  ]

  depends_on = [google_project_service.api]
}

resource "google_project_iam_member" "replay_launches" {
  count = var.replay_on_dataflow ? 1 : 0

  project = local.project
  role    = "projects/${local.project}/roles/${google_project_iam_custom_role.launch[0].role_id}"
  member  = local.members.replay

  depends_on = [google_service_account.job]
}

resource "google_service_account_iam_member" "replay_uses_workers" {
  count = var.replay_on_dataflow ? 1 : 0

  service_account_id = "projects/${local.project}/serviceAccounts/${local.emails.consume}"
  role               = "roles/iam.serviceAccountUser"
  member             = local.members.replay

  depends_on = [google_service_account.job]
}
