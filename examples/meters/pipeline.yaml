name: meters
key: [meter, read_at]
time: read_at
columns:
  meter: STRING
  read_at: TIMESTAMP
  kwh: NUMERIC
