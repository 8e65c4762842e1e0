locals {
  channels = concat(var.notification_channels, [for channel in google_monitoring_notification_channel.email : channel.name])

  consumer_filter    = "resource.type=\"pubsub_subscription\" AND resource.labels.subscription_id=\"${google_pubsub_subscription.consumer.name}\""
  dead_letter_filter = "resource.type=\"pubsub_subscription\" AND resource.labels.subscription_id=\"${google_pubsub_subscription.dead_letter.name}\""

  # Any one of an alert's conditions raises it.
  metric_alerts = {
    backlog = {
      advice = "The stream is stopped or behind. Read the log of the Dataflow job ${local.stream_job}. If it has ended, run `headrace deploy`."
      conditions = {
        "Oldest unread message" = {
          metric = "pubsub.googleapis.com/subscription/oldest_unacked_message_age", of = local.consumer_filter
          align  = "ALIGN_MAX", above = var.backlog_minutes * 60
        }
        # Dataflow acknowledges before it writes, so a stuck sink need not show on the subscription.
        "Oldest unwritten message" = {
          metric = "dataflow.googleapis.com/job/data_watermark_age"
          of     = "resource.type=\"dataflow_job\" AND resource.labels.job_name=\"${local.stream_job}\""
          align  = "ALIGN_MAX", above = var.backlog_minutes * 60
        }
      }
    }
    "failed stream" = {
      advice = "The Dataflow job ${local.stream_job} has failed. Mend what its log names, and run `headrace deploy` within ${var.retention_days} days: it recovers the messages that the job held."
      conditions = {
        "Failed Dataflow job" = {
          metric = "dataflow.googleapis.com/job/is_failed"
          of     = "resource.type=\"dataflow_job\" AND resource.labels.job_name=\"${local.stream_job}\""
          align  = "ALIGN_MAX", above = 0
        }
      }
    }
    "dead letters" = {
      advice = "Messages were rejected. `headrace dead-letters list --target gcp` says why."
      conditions = {
        "New dead letters" = {
          metric = "pubsub.googleapis.com/topic/send_request_count"
          of     = "resource.type=\"pubsub_topic\" AND resource.labels.topic_id=\"${google_pubsub_topic.dead_letter.name}\""
          align  = "ALIGN_SUM", above = 0
        }
        "Dead letters waiting" = {
          metric = "pubsub.googleapis.com/subscription/num_undelivered_messages", of = local.dead_letter_filter
          align  = "ALIGN_MAX", above = var.dead_letters_waiting
        }
      }
    }
    "failed job" = {
      advice = "A replay, load or audit did not succeed. Read the Cloud Run job's log; running it again is safe."
      conditions = merge(
        {
          for job in local.batch_jobs : "Failed ${job}" => {
            metric = "run.googleapis.com/job/completed_execution_count"
            of     = "resource.type=\"cloud_run_job\" AND resource.labels.job_name=\"${local.slug}-${job}\" AND metric.labels.result=\"failed\""
            align  = "ALIGN_SUM", above = 0
          }
        },
        # Covers a load that could not even be started.
        {
          for workflow in google_workflows_workflow.arrival : "File not published" => {
            metric = "workflows.googleapis.com/finished_execution_count"
            of     = "resource.type=\"workflows.googleapis.com/Workflow\" AND resource.labels.workflow_id=\"${workflow.name}\" AND metric.labels.status=\"FAILED\""
            align  = "ALIGN_SUM", above = 0
          }
        },
      )
    }
  }
}

resource "google_monitoring_notification_channel" "email" {
  for_each = toset(var.alert_emails)

  project      = local.project
  display_name = "Headrace ${local.slug}: ${each.key}"
  type         = "email"
  labels       = { email_address = each.key }

  depends_on = [google_project_service.api]
}

resource "google_monitoring_alert_policy" "metric" {
  for_each = local.metric_alerts

  project               = local.project
  display_name          = "${local.name}: ${each.key}"
  combiner              = "OR"
  notification_channels = local.channels

  dynamic "conditions" {
    for_each = each.value.conditions
    content {
      display_name = conditions.key
      condition_threshold {
        filter          = "metric.type=\"${conditions.value.metric}\" AND ${conditions.value.of}"
        comparison      = "COMPARISON_GT"
        threshold_value = conditions.value.above
        duration        = "0s"
        aggregations {
          alignment_period   = "300s"
          per_series_aligner = conditions.value.align
        }
      }
    }
  }

  documentation {
    content = each.value.advice
  }
}

resource "google_monitoring_alert_policy" "silence" {
  count = var.silence_minutes == 0 ? 0 : 1

  project               = local.project
  display_name          = "${local.name}: silence"
  combiner              = "OR"
  notification_channels = local.channels

  conditions {
    display_name = "No message delivered"
    condition_threshold {
      filter          = "metric.type=\"pubsub.googleapis.com/subscription/sent_message_count\" AND ${local.consumer_filter}"
      comparison      = "COMPARISON_LT"
      threshold_value = 1
      duration        = "${var.silence_minutes * 60}s"

      # An idle subscription may report nothing at all, not zero.
      evaluation_missing_data = "EVALUATION_MISSING_DATA_ACTIVE"

      aggregations {
        alignment_period     = "300s"
        per_series_aligner   = "ALIGN_SUM"
        cross_series_reducer = "REDUCE_SUM"
      }
    }
  }

  documentation {
    content = "No message has reached the stream for ${var.silence_minutes} minutes. With no backlog, the producers have stopped."
  }
}

resource "google_monitoring_alert_policy" "held_day" {
  project               = local.project
  display_name          = "${local.name}: held day"
  combiner              = "OR"
  notification_channels = local.channels

  conditions {
    display_name = "A day failed its checks"
    condition_matched_log {
      filter           = "jsonPayload.event=\"day_held\" AND jsonPayload.pipeline=\"${local.name}\""
      label_extractors = { date = "EXTRACT(jsonPayload.date)" }
    }
  }

  alert_strategy {
    notification_rate_limit {
      period = "300s"
    }
  }

  documentation {
    content = "A day was held, and what was published is unchanged. `headrace status --target gcp` names the failed checks."
  }

  depends_on = [google_project_service.api]
}
