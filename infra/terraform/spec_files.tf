# The jobs mount a bucket that holds the spec and the files that it names: lookups, schemas and the transform. The spec
# lies as many folders deep as its paths climb, so ../data/zones.csv means there what it means here.

locals {
  lookup_files    = [for path in compact([for lookup in local.lookups : try(lookup.file, null)]) : path if !startswith(path, "gs://")]
  schema_files    = compact(try(values(local.spec.message.schema), [local.spec.message.schema], []))
  transform_files = try(regex("^(.+):[^:]+$", local.spec.transform), [])
  named_files     = toset(concat(local.lookup_files, local.schema_files, local.transform_files))

  spec_depth  = max(0, [for path in local.named_files : length([for part in split("/", path) : part if part == ".."])]...)
  spec_folder = join("", [for _ in range(local.spec_depth) : "pipeline/"])
  spec_mount  = "/mnt/spec"

  lookup_buckets = setsubtract(compact([for lookup in local.lookups : try(regex("^gs://([^/]+)", lookup.file)[0], null)]), [local.bucket])

  # Object name => the local files that spell it. Only abspath resolves "..", and on Windows it adds a drive.
  spec_files = merge(
    {
      for path in local.named_files :
      regex("^[^/]*/(.*)$", abspath("/${local.spec_folder}${path}"))[0] => "${dirname(var.spec)}/${path}"...
    },
    { "${local.spec_folder}pipeline.yaml" = [var.spec] },
  )
}

resource "google_storage_bucket_object" "spec" {
  for_each = local.spec_files

  bucket         = google_storage_bucket.bucket["spec"].name
  name           = each.key
  source         = each.value[0]
  source_md5hash = try(filemd5(each.value[0]), null)

  lifecycle {
    precondition {
      condition     = fileexists(each.value[0])
      error_message = "Cannot find ${each.value[0]}, which the spec names. For the Cloud Run jobs, give its path relative to the spec."
    }
  }
}

# A lookup file that is in a bucket already stays there.
resource "google_storage_bucket_iam_member" "lookup" {
  for_each = {
    for pair in setproduct(local.batch_jobs, local.lookup_buckets) : join(" ", pair) => { job = pair[0], bucket = pair[1] }
  }

  bucket = each.value.bucket
  role   = "roles/storage.objectViewer"
  member = local.members[each.value.job]

  depends_on = [google_service_account.job, google_storage_bucket.bucket]
}
