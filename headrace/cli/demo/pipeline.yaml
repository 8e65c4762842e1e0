name: trips
key: [trip_id]
time: started_at
timezone: America/New_York
columns:
  trip_id: {type: STRING, required: true}
  started_at: {type: TIMESTAMP, required: true}
  borough: STRING
  fare: {type: NUMERIC, required: true}
rules:
  the fare is positive: fare > 0
checks:
  max_rejected: 0.05
  volume_band: 0.5
reports:
  fares_by_borough: |
    SELECT borough, COUNT(*) AS trips, SUM(fare) AS fares
    FROM trips_daily WHERE event_date = @run_date GROUP BY borough
