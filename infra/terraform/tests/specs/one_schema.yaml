name: orders
message: {format: avro, schema: data/order.avsc}
columns: {id: STRING}
gcp: {project: example-project, region: europe-west1, bucket: example-archive}
