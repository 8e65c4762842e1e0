# What the pipeline is, and where, comes from the spec. These are the choices that only Google Cloud has.

variable "spec" {
  description = "Path of the pipeline's spec."
  type        = string

  validation {
    condition     = fileexists(var.spec)
    error_message = "No such file. With -chdir, give the spec's absolute path."
  }

  validation {
    condition = !fileexists(var.spec) || can([
      for key in ["project", "region", "bucket"] :
      try(lower(yamldecode(file(var.spec)).environments[var.environment].gcp[key]), lower(yamldecode(file(var.spec)).gcp[key]))
    ])
    error_message = "The spec needs a `gcp` section with `project`, `region` and `bucket`, or `environment` must name one that has them. `headrace check` finds other mistakes."
  }
}

variable "environment" {
  description = "One of the spec's `environments`. Give each a workspace, or a state, of its own."
  type        = string
  default     = null
}

variable "create_bucket" {
  description = "False if the spec's bucket exists already."
  type        = bool
  default     = true
}

variable "create_dataset" {
  description = "False if the spec's dataset exists already."
  type        = bool
  default     = true
}

variable "delete_data_on_destroy" {
  description = "Let a destroy delete the messages, the archive, the inbox and the tables. Apply it before destroying."
  type        = bool
  default     = false
}

variable "retention_days" {
  description = "How long after a cancelled or failed job `headrace deploy` can still recover its messages."
  type        = number
  default     = 7

  validation {
    condition     = contains(range(1, 32), var.retention_days)
    error_message = "Pub/Sub retains messages for a whole number of days, from 1 to 31."
  }
}

variable "replay_schedule" {
  description = "When `replay --pending` runs: a cron line, in the spec's time zone."
  type        = string
  default     = "30 3 * * *"
}

variable "replay_max_days" {
  description = "The most days that one scheduled replay rebuilds, so that it ends within job_size.timeout_hours. Null for no limit."
  type        = number
  default     = 7

  validation {
    condition     = var.replay_max_days == null || can(regex("^[1-9][0-9]*$", var.replay_max_days))
    error_message = "It must be a whole number of days, at least 1, or null for no limit."
  }
}

variable "replay_on_dataflow" {
  description = "Run the daily replay's batch pipeline on Dataflow, for days too large for one Cloud Run job."
  type        = bool
  default     = false
}

variable "load_on_arrival" {
  description = "Load each file that arrives in the inbox. Turn it off when Airflow loads them."
  type        = bool
  default     = true
}

variable "load_options" {
  description = "Further arguments of every load, such as [\"--records\", \"features\"]."
  type        = list(string)
  default     = []
}

variable "airflow_account" {
  description = "E-mail address of Composer's service account, which may then see the inbox and start loads and audits."
  type        = string
  default     = null
}

variable "erasers" {
  description = "Who may run `headrace erase`, as IAM members, such as [\"group:privacy@example.com\"]."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.erasers : can(regex("^(user|group|serviceAccount|principal|principalSet):.", member))])
    error_message = "Each must start with user:, group:, serviceAccount:, principal: or principalSet:."
  }
}

variable "job_size" {
  description = "The size of each Cloud Run job. Its temporary files count as memory."
  type = object({
    cpu           = optional(number, 2)
    memory_gib    = optional(number, 8)
    timeout_hours = optional(number, 6)
  })
  default = {}
}

variable "alert_emails" {
  description = "Who is told of an alert."
  type        = list(string)
  default     = []
}

variable "notification_channels" {
  description = "Existing Cloud Monitoring channels to tell as well, by full name."
  type        = list(string)
  default     = []
}

variable "backlog_minutes" {
  description = "Alert when a message has waited this long."
  type        = number
  default     = 15
}

variable "silence_minutes" {
  description = "Alert when no message has come for this long; 0 for never."
  type        = number
  default     = 60

  validation {
    condition     = contains(concat(range(0, 720), range(720, 1381)), var.silence_minutes)
    error_message = "Expected whole minutes, up to 1,380 (23 hours), or 0 for no alert."
  }
}

variable "dead_letters_waiting" {
  description = "Alert when more dead letters than this are waiting. New ones alert as well."
  type        = number
  default     = 1000
}
