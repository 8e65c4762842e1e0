name: orders
topic: shop-events
message:
  format: avro
  schema: {1a2b3c4d: ../data/order.avsc, 5e6f7a8b: order-2.avsc}
transform: clean.py:clean
columns: {id: STRING}
gcp: {project: example-project, region: europe-west1, bucket: example-archive}
