name: uploads
key: [bucket, object, generation]
time: happened_at
where: change = 'OBJECT_FINALIZE'
columns:
  bucket: {type: STRING, attribute: bucketId}
  object: {type: STRING, attribute: objectId}
  generation: {type: INT64, attribute: objectGeneration}
  change: {type: STRING, attribute: eventType}
  happened_at: {type: TIMESTAMP, attribute: eventTime}
  size: INT64
