# names.json is what the commands use: tests/infra/test_terraform.py holds it equal to headrace.target.Target.

mock_provider "google" {}

run "default_names" {
  variables {
    spec = "tests/specs/plain.yaml"
  }

  assert {
    condition     = output.names == jsondecode(file("tests/names.json"))["plain.yaml"]
    error_message = "Terraform and the commands name something differently."
  }

  assert {
    condition = (
      "projects/example-project/topics/${google_pubsub_topic.events[0].name}" == output.names.topic &&
      google_bigquery_dataset.dataset[0].dataset_id == output.names.dataset &&
      google_bigquery_dataset.dataset[0].location == output.names.location &&
      startswith(output.names.archive_root, "gs://${google_storage_bucket.bucket["archive"].name}/")
    )
    error_message = "What is created must be what is named."
  }
}

run "a_topic_by_its_short_name" {
  command = plan

  variables {
    spec = "tests/specs/deployed.yaml"
  }

  assert {
    condition     = output.names == jsondecode(file("tests/names.json"))["deployed.yaml"]
    error_message = "Terraform and the commands name something differently."
  }
}

run "a_shared_topic_is_subscribed_to_and_never_owned" {
  command = plan

  variables {
    spec = "tests/specs/nested/shared.yaml"
  }

  assert {
    condition     = output.names == jsondecode(file("tests/names.json"))["nested/shared.yaml"]
    error_message = "Terraform and the commands name something differently."
  }

  assert {
    condition     = length(google_pubsub_topic.events) == 0 && google_pubsub_subscription.consumer.retain_acked_messages
    error_message = "A shared topic is not Terraform's, so the subscription must keep what a seek needs."
  }
}

run "a_long_name_with_capitals" {
  command = plan

  variables {
    spec = "tests/specs/nested/deep/full.yaml"
  }

  assert {
    condition     = output.names == jsondecode(file("tests/names.json"))["nested/deep/full.yaml"]
    error_message = "Terraform and the commands name something differently."
  }

  assert {
    condition     = alltrue([for account in google_service_account.job : can(regex("^[a-z][a-z0-9-]{4,28}[a-z0-9]$", account.account_id))])
    error_message = "An account's id is 6 to 30 lower-case characters."
  }

  assert {
    condition     = alltrue([for bucket in google_storage_bucket.bucket : can(regex("^[a-z0-9-]{3,63}$", bucket.name))])
    error_message = "A bucket's name is 3 to 63 lower-case characters."
  }
}
