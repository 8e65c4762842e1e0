mock_provider "google" {}

variables {
  spec = "tests/specs/environments.yaml"
}

run "an_environment_completes_the_shared_settings" {
  command = plan

  variables {
    environment = "staging"
  }

  assert {
    condition     = output.names == jsondecode(file("tests/names.json"))["environments.yaml staging"]
    error_message = "Terraform and the commands name something differently."
  }

  assert {
    condition = {
      for name, job in google_cloud_run_v2_job.job : name => endswith(join(" ", job.template[0].template[0].containers[0].command), " --env staging")
    } == { audit = true, load = true, replay = true }
    error_message = "Each job must run in the environment."
  }
}

run "an_environment_replaces_settings_and_the_topic" {
  command = plan

  variables {
    environment = "production"
  }

  assert {
    condition     = output.names == jsondecode(file("tests/names.json"))["environments.yaml production"]
    error_message = "Terraform and the commands name something differently."
  }

  assert {
    condition     = length(google_pubsub_topic.events) == 0 && google_cloud_run_v2_job.job["replay"].location == "us-east1"
    error_message = "The environment's topic is subscribed to, and its region is used."
  }
}

run "the_shared_settings_alone_are_refused" {
  command = plan

  expect_failures = [var.spec]
}

run "an_unknown_name_is_refused" {
  command = plan

  variables {
    environment = "prod"
  }

  expect_failures = [var.spec]
}

run "an_unknown_name_is_refused_where_the_spec_is_complete" {
  command = plan

  variables {
    spec        = "tests/specs/plain.yaml"
    environment = "prod"
  }

  expect_failures = [google_project_service.api]
}
