# The Cloud Run jobs. Cloud Run refuses an image that does not exist, so they wait until the spec names one.

locals {
  deployed = local.image != null

  # A run overrides only a job's arguments, which follow these.
  every_command = {
    replay = concat(
      ["replay", "--pending"],
      var.replay_max_days == null ? [] : ["--max-days", tostring(var.replay_max_days)],
      var.replay_on_dataflow ? ["--runner", "dataflow"] : [],
    )
    load  = concat(["load"], var.load_options)
    audit = ["audit"]
    erase = concat(["erase", "--yes"], var.replay_on_dataflow ? ["--runner", "dataflow"] : [])
  }
  commands  = { for job in local.batch_jobs : job => local.every_command[job] }
  job_paths = { for job, _ in local.commands : job => "projects/${local.project}/locations/${local.region}/jobs/${local.slug}-${job}" }

  # Dataflow takes a subnetwork as a URL or as regions/R/subnetworks/S; Cloud Run wants projects/P/ before that.
  run_subnetwork = try(
    regex("projects/.*$", local.subnetwork),
    "projects/${local.project}/${regex("^regions/.*$", local.subnetwork)}",
    local.subnetwork,
  )

  starters = merge(
    { for member, _ in local.erasers : "${member} erase" => { job = "erase", member = member } },
    var.load_on_arrival ? { "arrival load" = { job = "load", member = local.members.arrival } } : {},
    var.airflow_account == null ? {} : {
      for job in ["load", "audit"] : "airflow ${job}" => { job = job, member = "serviceAccount:${var.airflow_account}" }
    },
  )
  job_grants = concat(
    [{ key = "schedule replay", job = "replay", member = local.members.schedule, role = "run.invoker" }],
    flatten([
      for key, starter in local.starters :
      [for role in ["run.jobsExecutorWithOverrides", "run.viewer"] : merge(starter, { key = key, role = role })]
    ]),
  )
}

resource "google_cloud_run_v2_job" "job" {
  for_each = { for job, command in local.commands : job => command if local.deployed }

  project             = local.project
  location            = local.region
  name                = "${local.slug}-${each.key}"
  labels              = local.labels
  deletion_protection = false

  template {
    template {
      service_account = local.emails[each.key]
      encryption_key  = local.kms_key
      timeout         = "${floor(var.job_size.timeout_hours * 3600)}s"

      # Cloud Run would retry a held day too. Whoever starts the job retries, by its exit status.
      max_retries = 0

      containers {
        image   = local.image
        command = concat(["headrace"], each.value, ["--spec", "${local.spec_mount}/${local.spec_folder}pipeline.yaml", "--target", "gcp"], var.environment == null ? [] : ["--env", var.environment])

        env {
          name  = "HEADRACE_LOG_FORMAT"
          value = "json"
        }

        resources {
          limits = { cpu = tostring(var.job_size.cpu), memory = "${var.job_size.memory_gib}Gi" }
        }

        volume_mounts {
          name       = "spec"
          mount_path = local.spec_mount
        }
      }

      volumes {
        name = "spec"
        gcs {
          bucket    = local.buckets.spec
          read_only = true
        }
      }

      dynamic "vpc_access" {
        for_each = local.network == null && local.subnetwork == null ? [] : [1]
        content {
          egress = local.public_ips ? "PRIVATE_RANGES_ONLY" : "ALL_TRAFFIC"
          network_interfaces {
            # A subnetwork implies its network, which under Shared VPC is not this project's.
            network    = local.subnetwork == null ? local.network : null
            subnetwork = local.run_subnetwork
          }
        }
      }
    }
  }

  depends_on = [google_storage_bucket_iam_member.read, google_storage_bucket_object.spec]
}

resource "google_cloud_run_v2_job_iam_member" "starter" {
  for_each = { for grant in local.job_grants : "${grant.key} ${grant.role}" => grant if local.deployed }

  project  = local.project
  location = local.region
  name     = google_cloud_run_v2_job.job[each.value.job].name
  role     = "roles/${each.value.role}"
  member   = each.value.member
}

resource "google_storage_bucket_iam_member" "airflow" {
  count = var.airflow_account == null ? 0 : 1

  bucket = google_storage_bucket.bucket["inbox"].name
  role   = "roles/storage.objectViewer"
  member = "serviceAccount:${var.airflow_account}"
}

resource "google_cloud_scheduler_job" "replay" {
  count = local.deployed ? 1 : 0

  project   = local.project
  region    = local.region
  name      = "${local.slug}-replay"
  schedule  = var.replay_schedule
  time_zone = local.timezone

  retry_config {
    retry_count = 3
  }

  http_target {
    http_method = "POST"
    uri         = "https://run.googleapis.com/v2/${local.job_paths.replay}:run"

    oauth_token {
      service_account_email = local.emails.schedule
    }
  }

  depends_on = [google_cloud_run_v2_job_iam_member.starter]
}
