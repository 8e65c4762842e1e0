mock_provider "google" {}

run "each_job_has_only_what_it_needs" {
  command = plan

  variables {
    spec = "tests/specs/deployed.yaml"
  }

  assert {
    condition     = keys(google_service_account.job) == ["arrival", "audit", "consume", "load", "replay", "schedule"]
    error_message = "Each job has an account, also once the spec names the workers' one."
  }

  assert {
    condition = alltrue([
      for name, job in google_cloud_run_v2_job.job :
      job.template[0].template[0].service_account == "${google_service_account.job[name].account_id}@example-project.iam.gserviceaccount.com"
    ])
    error_message = "Each job runs as its own account."
  }

  assert {
    condition = toset([for grant in google_project_iam_member.job : grant.role]) == toset([
      "roles/bigquery.jobUser", "roles/dataflow.worker", "roles/eventarc.eventReceiver", "roles/workflows.invoker", "roles/logging.logWriter",
    ])
    error_message = "Only roles that have no narrower scope are granted on the project."
  }

  assert {
    condition = {
      for grant in google_storage_bucket_iam_member.write : grant.role => grant.condition[0].expression if endswith(grant.member, output.worker_account)
      } == {
      "roles/storage.objectCreator" = "resource.name.startsWith(\"projects/_/buckets/example-archive/objects/archive/page_views/\")"
      "roles/storage.objectUser"    = "resource.name.startsWith(\"projects/_/buckets/example-archive/objects/dataflow/\")"
    }
    error_message = "The stream adds to its own archive and deletes nothing in it."
  }

  assert {
    condition = (
      endswith(google_bigquery_dataset_access.job["consume"].role, google_project_iam_custom_role.append.role_id) &&
      !contains(google_project_iam_custom_role.append.permissions, "bigquery.tables.delete")
    )
    error_message = "The stream appends rows and cannot drop a table."
  }

  assert {
    condition = { for job, grant in google_storage_bucket_iam_member.describe : job => "${grant.bucket} ${grant.role}" } == {
      for job in ["audit", "load", "replay"] : job => "example-archive roles/storage.legacyBucketReader"
    }
    error_message = "Each job that loads staged files into BigQuery must be able to get their bucket."
  }

  assert {
    condition     = length(google_project_iam_member.replay_launches) + length(google_project_iam_member.eraser) == 0
    error_message = "Unless asked, no one may start a Dataflow job or erase."
  }
}

run "an_existing_worker_account_gets_the_grants" {
  command = plan

  variables {
    spec               = "tests/specs/nested/deep/full.yaml"
    replay_on_dataflow = true
  }

  assert {
    condition = (
      !contains(keys(google_service_account.job), "consume") &&
      google_pubsub_topic_iam_member.dead_letter.member == "serviceAccount:workers@example-project.iam.gserviceaccount.com"
    )
    error_message = "The spec's account must be used, not created."
  }

  assert {
    condition = (
      endswith(google_service_account_iam_member.replay_uses_workers[0].service_account_id, output.worker_account) &&
      endswith(google_project_iam_member.replay_launches[0].role, google_project_iam_custom_role.launch[0].role_id) &&
      contains(google_project_iam_custom_role.launch[0].permissions, "dataflow.jobs.create") &&
      contains(google_cloud_run_v2_job.job["replay"].template[0].template[0].containers[0].command, "dataflow")
    )
    error_message = "The replay must be able to start a Dataflow job as the workers' account."
  }

  assert {
    condition     = toset([for grant in google_bigquery_table_iam_member.lookup : "${grant.project}.${grant.dataset_id}.${grant.table_id}"]) == toset(["example-project.finance.rates"])
    error_message = "The jobs must be able to read a lookup table in another dataset."
  }

  assert {
    condition     = keys(google_storage_bucket_iam_member.lookup) == ["audit example-reference", "load example-reference", "replay example-reference"]
    error_message = "The jobs must be able to read a lookup file in another bucket."
  }
}

run "erasers_get_what_erasing_needs" {
  command = plan

  variables {
    spec    = "tests/specs/deployed.yaml"
    erasers = ["group:privacy@example.com", "user:ada@example.com", "principalSet://pool/group/privacy", "user:ada@example.com"]
  }

  assert {
    condition = alltrue([
      for member in var.erasers : [
        for grants in [
          google_project_iam_member.eraser, google_storage_bucket_iam_member.eraser_lists, google_storage_bucket_iam_member.eraser_rewrites,
          google_pubsub_subscription_iam_member.eraser, google_pubsub_topic_iam_member.eraser,
        ] : grants[member].role if grants[member].member == member
        ] == [
        "roles/bigquery.jobUser", "roles/storage.legacyBucketReader", "roles/storage.objectUser", "roles/pubsub.subscriber", "roles/pubsub.publisher",
      ]
    ])
    error_message = "Each eraser gets these roles."
  }

  assert {
    condition = alltrue([
      for member in var.erasers : [
        google_pubsub_subscription_iam_member.eraser[member].subscription,
        google_pubsub_topic_iam_member.eraser[member].topic,
        google_bigquery_dataset_access.eraser[member].dataset_id,
        google_bigquery_dataset_access.eraser[member].role,
        google_storage_bucket_iam_member.eraser_rewrites[member].condition[0].expression,
        ] == [
        "page_views-dead-letter", "page_views-dead-letter", "page_views", "roles/bigquery.dataEditor",
        "resource.name.startsWith(\"projects/_/buckets/example-archive/objects/archive/page_views/\")",
      ]
    ])
    error_message = "An eraser reaches only this pipeline's dead letters, dataset and archive."
  }

  assert {
    condition = (
      google_bigquery_dataset_access.eraser["group:privacy@example.com"].group_by_email == "privacy@example.com" &&
      google_bigquery_dataset_access.eraser["user:ada@example.com"].user_by_email == "ada@example.com" &&
      google_bigquery_dataset_access.eraser["principalSet://pool/group/privacy"].iam_member == "principalSet://pool/group/privacy"
    )
    error_message = "A dataset takes each kind of member in a field of its own."
  }
}

run "erasers_can_start_a_job_that_erases" {
  command = plan

  variables {
    spec               = "tests/specs/deployed.yaml"
    erasers            = ["group:privacy@example.com"]
    replay_on_dataflow = true
  }

  assert {
    condition     = join(" ", slice(google_cloud_run_v2_job.job["erase"].template[0].template[0].containers[0].command, 0, 5)) == "headrace erase --yes --runner dataflow"
    error_message = "The job must erase without asking, and search on Dataflow."
  }

  assert {
    condition = (
      google_cloud_run_v2_job_iam_member.starter["group:privacy@example.com erase run.jobsExecutorWithOverrides"].member == "group:privacy@example.com" &&
      keys(google_pubsub_subscription_iam_member.drops_letters) == ["erase", "replay"] &&
      length(google_project_iam_member.erase_launches) == 1
    )
    error_message = "An eraser starts the job, which may drop dead letters and start Dataflow."
  }
}

run "everyone_cannot_be_an_eraser" {
  command = plan

  variables {
    spec    = "tests/specs/deployed.yaml"
    erasers = ["allUsers"]
  }

  expect_failures = [var.erasers]
}
