mock_provider "google" {}

variables {
  spec = "tests/specs/deployed.yaml"
}

run "jobs_wait_for_an_image" {
  command = plan

  variables {
    spec = "tests/specs/plain.yaml"
  }

  assert {
    condition     = length(google_cloud_run_v2_job.job) + length(google_cloud_scheduler_job.replay) + length(google_eventarc_trigger.arrival) == 0
    error_message = "Nothing can run before the image exists."
  }

  assert {
    condition     = output.image_repository == "europe-west1-docker.pkg.dev/example-project/orders"
    error_message = "The first apply must say where to push the image."
  }
}

run "the_daily_replay" {
  command = plan

  assert {
    condition = (
      join(" ", google_cloud_run_v2_job.job["replay"].template[0].template[0].containers[0].command) ==
      "headrace replay --pending --max-days 7 --spec /mnt/spec/pipeline.yaml --target gcp"
    )
    error_message = "The job must replay what is pending."
  }

  assert {
    condition = (
      google_cloud_scheduler_job.replay[0].http_target[0].uri ==
      "https://run.googleapis.com/v2/projects/example-project/locations/us-east1/jobs/${google_cloud_run_v2_job.job["replay"].name}:run"
    )
    error_message = "The schedule must start the replay job."
  }

  assert {
    condition = (
      google_cloud_run_v2_job_iam_member.starter["schedule replay run.invoker"].member ==
      "serviceAccount:${google_cloud_scheduler_job.replay[0].http_target[0].oauth_token[0].service_account_email}"
    )
    error_message = "The schedule's account must be allowed to start it."
  }

  assert {
    condition     = alltrue([for job in google_cloud_run_v2_job.job : job.template[0].template[0].max_retries == 0])
    error_message = "Cloud Run must not retry a held day."
  }
}

run "a_replay_with_no_limit" {
  command = plan

  variables {
    replay_max_days = null
  }

  assert {
    condition = (
      join(" ", google_cloud_run_v2_job.job["replay"].template[0].template[0].containers[0].command) ==
      "headrace replay --pending --spec /mnt/spec/pipeline.yaml --target gcp"
    )
    error_message = "Null must leave the limit out."
  }
}

run "a_replay_of_no_days_is_refused" {
  command = plan

  variables {
    replay_max_days = 0
  }

  expect_failures = [var.replay_max_days]
}

run "load_on_arrival" {
  command = plan

  assert {
    condition = { for criterion in google_eventarc_trigger.arrival[0].matching_criteria : criterion.attribute => criterion.value } == {
      bucket = output.inbox, type = "google.cloud.storage.object.v1.finalized"
    }
    error_message = "Only a finished object in the inbox starts a load: not the archive, and not a tag."
  }

  assert {
    condition     = google_workflows_workflow.arrival[0].user_env_vars.LOAD_JOB == output.jobs.load
    error_message = "The workflow must start the load job."
  }
}

run "airflow_in_its_place" {
  command = plan

  variables {
    load_on_arrival = false
    airflow_account = "composer@example-project.iam.gserviceaccount.com"
  }

  assert {
    condition     = length(google_eventarc_trigger.arrival) == 0 && !contains(keys(google_service_account.job), "arrival")
    error_message = "Files would be loaded twice."
  }

  assert {
    condition = toset([
      for grant in google_cloud_run_v2_job_iam_member.starter : "${grant.name} ${grant.role}" if endswith(grant.member, var.airflow_account)
      ]) == toset([
      "page-views-load roles/run.jobsExecutorWithOverrides", "page-views-load roles/run.viewer",
      "page-views-audit roles/run.jobsExecutorWithOverrides", "page-views-audit roles/run.viewer",
    ])
    error_message = "Airflow starts and watches loads and audits, and nothing else."
  }
}

run "relative_paths_keep_their_meaning" {
  command = plan

  variables {
    spec = "tests/specs/nested/deep/full.yaml"
  }

  assert {
    condition = { for object in google_storage_bucket_object.spec : object.name => object.source_md5hash } == {
      "data/zones.csv"                  = filemd5("tests/specs/data/zones.csv")
      "pipeline/pipeline/pipeline.yaml" = filemd5(var.spec)
    }
    error_message = "../../data/zones.csv must lead from the uploaded spec to the uploaded file."
  }

  assert {
    condition = alltrue([
      for job in google_cloud_run_v2_job.job :
      contains(job.template[0].template[0].containers[0].command, "/mnt/spec/pipeline/pipeline/pipeline.yaml") &&
      job.template[0].template[0].volumes[0].gcs[0].read_only
    ])
    error_message = "Each job must read the uploaded spec, and be unable to change it."
  }

  assert {
    condition = alltrue([
      for job in google_cloud_run_v2_job.job :
      job.template[0].template[0].vpc_access[0].egress == "ALL_TRAFFIC" &&
      job.template[0].template[0].vpc_access[0].network_interfaces[0].subnetwork == "projects/example-project/regions/us-central1/subnetworks/jobs"
    ])
    error_message = "Without public addresses, all traffic must go through the spec's subnetwork."
  }

  assert {
    condition     = google_cloud_scheduler_job.replay[0].time_zone == "America/New_York"
    error_message = "The schedule must follow the spec's days."
  }
}

run "schemas_and_the_transform_are_uploaded" {
  command = plan

  variables {
    spec = "tests/specs/nested/shared.yaml"
  }

  assert {
    condition = { for object in google_storage_bucket_object.spec : object.name => object.source_md5hash } == {
      "data/order.avsc"        = filemd5("tests/specs/data/order.avsc")
      "pipeline/order-2.avsc"  = filemd5("tests/specs/nested/order-2.avsc")
      "pipeline/clean.py"      = filemd5("tests/specs/nested/clean.py")
      "pipeline/pipeline.yaml" = filemd5(var.spec)
    }
    error_message = "Each revision's file and the transform's must be where the uploaded spec looks for them."
  }
}

run "a_single_schema_is_uploaded" {
  command = plan

  variables {
    spec = "tests/specs/one_schema.yaml"
  }

  assert {
    condition     = keys(google_storage_bucket_object.spec) == ["data/order.avsc", "pipeline.yaml"]
    error_message = "The schema must be beside the uploaded spec."
  }
}

run "a_missing_lookup_file_is_refused" {
  command = plan

  variables {
    spec = "tests/specs/missing_lookup.yaml"
  }

  expect_failures = [google_storage_bucket_object.spec]
}

run "alerts" {
  variables {
    alert_emails    = ["team@example.com"]
    backlog_minutes = 5
  }

  assert {
    condition = alltrue([
      for policy in concat(values(google_monitoring_alert_policy.metric), google_monitoring_alert_policy.silence, [google_monitoring_alert_policy.held_day]) :
      policy.notification_channels == tolist([google_monitoring_notification_channel.email["team@example.com"].name])
    ])
    error_message = "Every alert must reach someone."
  }

  assert {
    condition = (
      google_monitoring_alert_policy.held_day.conditions[0].condition_matched_log[0].filter ==
      "jsonPayload.event=\"day_held\" AND jsonPayload.pipeline=\"page_views\""
      ) && alltrue([
        for job in google_cloud_run_v2_job.job :
        { for variable in job.template[0].template[0].containers[0].env : variable.name => variable.value }["HEADRACE_LOG_FORMAT"] == "json"
    ])
    error_message = "The alert must match the entry that the jobs log."
  }

  assert {
    condition = [
      for condition in google_monitoring_alert_policy.metric["backlog"].conditions :
      [regex("\"([^\"]+)\"$", condition.condition_threshold[0].filter)[0], condition.condition_threshold[0].threshold_value]
    ] == [["page_views-consumer", 300], ["page-views-consume", 300]]
    error_message = "Backlog is watched on the subscription and inside the Dataflow job."
  }

  assert {
    condition     = alltrue([for condition in google_monitoring_alert_policy.metric["dead letters"].conditions : endswith(condition.condition_threshold[0].filter, "\"page_views-dead-letter\"")])
    error_message = "The alert must watch this pipeline's dead letters."
  }

  assert {
    condition     = endswith(google_monitoring_alert_policy.metric["failed stream"].conditions[0].condition_threshold[0].filter, "job_name=\"page-views-consume\"")
    error_message = "The alert must watch the job that deploy starts."
  }

  assert {
    condition     = google_monitoring_alert_policy.silence[0].conditions[0].condition_threshold[0].evaluation_missing_data == "EVALUATION_MISSING_DATA_ACTIVE"
    error_message = "No data at all is silence too."
  }
}
