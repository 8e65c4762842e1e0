name: customers
key: [id, lsn]
time: changed_at
columns:
  id: {type: INT64, from: [after.id, before.id]}
  email: {type: STRING, from: after.email}
  op: STRING
  lsn: {type: INT64, from: source.lsn}
  changed_at: {type: TIMESTAMP, from: source.ts_ms, format: epoch_ms}
current: {by: id, latest: lsn, deleted: op = 'd'}
