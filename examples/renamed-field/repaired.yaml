name: payments
key: [id]
time: paid_at
columns:
  id: {type: STRING, required: true}
  paid_at: {type: TIMESTAMP, required: true}
  amount: {type: NUMERIC, from: [amount, gross]}
