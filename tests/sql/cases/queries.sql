SELECT ${COUNT,SUM,AVG,MIN,MAX}(${qty,price,rate}) AS v FROM orders
SELECT COUNT(*) AS n, COUNT(DISTINCT who) AS people, COUNTIF(qty > 1) AS big FROM orders
SELECT COUNTIF(qty > 1) AS a, SUM(qty) AS b, ARRAY_AGG(id) AS c, STRING_AGG(who) AS d, LOGICAL_AND(qty > 0) AS e, AVG(price) AS f FROM orders WHERE FALSE
SELECT ${STDDEV,STDDEV_SAMP,VAR_SAMP,STDDEV_POP,VARIANCE,VAR_POP,BIT_XOR,BIT_AND}(qty) AS v FROM orders
SELECT ${CORR,COVAR_POP,COVAR_SAMP}(qty, rate) AS v FROM orders
SELECT LOGICAL_AND(qty > 0) AS every, LOGICAL_OR(qty > 2) AS one, SUM(DISTINCT LENGTH(who)) AS lengths FROM orders
SELECT ARRAY_AGG(${who IGNORE NULLS ORDER BY id DESC,DISTINCT who IGNORE NULLS ORDER BY who,id ORDER BY price LIMIT 2}) AS v FROM orders
SELECT ARRAY_AGG(STRUCT(id, who) ORDER BY placed DESC LIMIT 1)[OFFSET(0)].who AS v FROM orders
SELECT STRING_AGG(DISTINCT who, ' & ' ORDER BY who DESC) AS v, ARRAY_CONCAT_AGG(tags ORDER BY id) AS w FROM orders
SELECT ANY_VALUE(who HAVING ${MAX,MIN} price) AS v FROM orders
SELECT who, SUM(price * qty) AS total, SAFE_DIVIDE(SUM(price), COUNT(*)) AS mean, ROUND(AVG(price), 1) AS r FROM orders GROUP BY ${who,1,ALL} ORDER BY who
SELECT DATE(placed, 'Europe/Paris') AS placed, COUNT(*) AS n FROM orders GROUP BY placed ORDER BY placed DESC
SELECT UPPER(TRIM(who)) AS name, COUNT(*) AS n FROM orders GROUP BY UPPER(TRIM(who)) ORDER BY 1
SELECT who, SUM(qty) AS total FROM orders GROUP BY who HAVING total > 0 AND COUNT(*) >= 1 ORDER BY total / 2 DESC
SELECT who, SUM(qty) / COUNT(*) AS v, CAST(SUM(price) AS STRING) AS text, FORMAT('%d', COUNT(*)) AS n FROM orders GROUP BY who ORDER BY who NULLS LAST
SELECT who, COUNT(*) AS n FROM orders GROUP BY ROLLUP (who) ORDER BY n, who
SELECT address.city, COUNT(*) AS n FROM orders GROUP BY city ORDER BY city
SELECT DISTINCT LOWER(who) AS who FROM orders ORDER BY who
SELECT id, ${ROW_NUMBER(),RANK(),DENSE_RANK(),PERCENT_RANK(),CUME_DIST(),NTILE(2),LAG(price),LEAD(who),SUM(price),AVG(price),FIRST_VALUE(qty IGNORE NULLS),LAST_VALUE(qty),COUNTIF(qty > 0),STRING_AGG(who),ARRAY_AGG(id)} OVER (ORDER BY placed) AS v FROM orders ORDER BY id
SELECT id, LAG(qty, 2, -1) OVER w AS a, NTH_VALUE(id, 2) OVER w AS b FROM orders WINDOW w AS (ORDER BY id) ORDER BY id
SELECT id, AVG(qty) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS v, price / SUM(price) OVER (PARTITION BY who) AS share FROM orders ORDER BY id
SELECT id, PERCENTILE_${CONT,DISC}(qty, 0.5) OVER () AS v FROM orders ORDER BY id
SELECT who, SUM(COUNT(*)) OVER (ORDER BY who) AS v FROM orders GROUP BY who ORDER BY who
SELECT id, ROW_NUMBER() OVER (PARTITION BY who ORDER BY placed DESC) AS r FROM orders QUALIFY r = 1 ORDER BY id
SELECT id, tag FROM orders${ CROSS JOIN, LEFT JOIN, JOIN} UNNEST(tags) AS tag ORDER BY id, tag
SELECT id, tag, o FROM orders, UNNEST(tags) tag WITH OFFSET o ORDER BY id, o
SELECT id, tag FROM orders AS o, o.tags AS tag ORDER BY id, tag
SELECT key, COUNT(*) AS n FROM orders, UNNEST(params) GROUP BY key ORDER BY key
SELECT p.* FROM orders, UNNEST(params) AS p ORDER BY value
SELECT (SELECT value FROM UNNEST(params) WHERE key = 'page') AS page, COUNT(*) AS n FROM orders GROUP BY page ORDER BY page
SELECT id FROM orders WHERE 'a' IN UNNEST(tags) OR EXISTS(SELECT 1 FROM UNNEST(params) WHERE key = 'ref') ORDER BY id
SELECT day FROM UNNEST(GENERATE_DATE_ARRAY('2024-03-30', '2024-04-02')) AS day LEFT JOIN orders ON DATE(placed) = day WHERE id IS NULL
SELECT * FROM UNNEST([3, 1]) AS x WITH OFFSET ORDER BY x
SELECT o.id, p.age FROM orders o ${,LEFT,FULL} JOIN people p ON o.who = p.who ORDER BY id, age
SELECT * FROM (SELECT id, who FROM orders) ${,FULL} JOIN people USING (who) ORDER BY who, id
SELECT id FROM orders WHERE who ${IN,NOT IN} (SELECT who FROM people) ORDER BY id
SELECT id, (SELECT MAX(age) FROM people WHERE people.who = orders.who) + 1 AS v FROM orders ORDER BY id
SELECT ARRAY(SELECT AS STRUCT who, age FROM people ORDER BY age DESC) AS v
SELECT who FROM orders ${UNION DISTINCT,EXCEPT DISTINCT,INTERSECT DISTINCT} SELECT who FROM people ORDER BY who
SELECT v / 4 AS v FROM (SELECT price AS v FROM orders UNION ALL SELECT age FROM people) ORDER BY v
SELECT * EXCEPT (tags, params, doc, address) REPLACE (price / 3 AS price) FROM orders ORDER BY id LIMIT 2 OFFSET 1
SELECT address.*, JSON_VALUE(doc.v) AS v, o.doc.v IS NULL AS missing FROM orders AS o ORDER BY id
SELECT TO_JSON_STRING(p) AS v FROM people p ORDER BY age
SELECT city FROM (SELECT AS VALUE address FROM orders WHERE id = 1)
WITH daily AS (SELECT DATE(placed) AS day, SUM(price) AS total FROM orders GROUP BY day) SELECT DATE_ADD(day, INTERVAL 1 DAY) AS next, total / 3 AS third FROM daily ORDER BY day
WITH RECURSIVE up AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM up WHERE n < 3) SELECT n / 2 AS v FROM up ORDER BY n
SELECT * FROM (SELECT who, qty FROM orders) PIVOT (MAX(qty) FOR who IN ('ann', 'bob'))
SELECT id FROM orders ORDER BY IEEE_DIVIDE(qty, qty), id
SELECT * FROM (SELECT who, qty, id > 1 AS late FROM orders) PIVOT (SUM(qty) AS s, COUNT(*) AS n FOR who IN ('ann', 'bob' AS b, NULL)) ORDER BY late
SELECT p._2 / 4 AS v FROM (SELECT id, qty FROM orders) PIVOT (COUNT(DISTINCT id) FOR qty IN (2, 3)) AS p
SELECT * FROM (SELECT who, id, qty FROM orders) UNPIVOT ${,INCLUDE NULLS} (v FOR what IN (id, qty AS 'count')) ORDER BY who, what, v
SELECT who, GROUPING(who) AS g, COUNT(*) AS n FROM orders GROUP BY ${ROLLUP (who),CUBE (who),GROUPING SETS (who)} ORDER BY g, who
SELECT v / 4 AS v FROM (SELECT price AS v FROM orders UNION ALL SELECT ${rate,0.5,NULL} FROM orders) ORDER BY v
SELECT v + 1 AS v FROM (SELECT DATE(placed) AS v FROM orders UNION ALL SELECT '2020-01-01') ORDER BY v
SELECT age + 1 AS v FROM (SELECT * FROM orders o JOIN people p ON o.who = p.who) ORDER BY v
SELECT CAST(id AS ${DECIMAL,BOOLEAN}) AS v, SUBSTRING(who, 2) AS w FROM orders ORDER BY id
SELECT o.address.city, o.params[SAFE_OFFSET(0)].key, (o.address).city AS c, doc['v'] IS NULL AS j, FROM orders o ORDER BY o.id
SELECT COUNT(*) AS count, MIN(placed) AS date, MAX(who) AS text, MAX(id) AS value, 1 AS timestamp, 2 AS `at` FROM orders HAVING count > 0 ORDER BY date
SELECT text, date, uuid, s.end FROM (SELECT 'a' text, 1 date, 2 uuid, STRUCT(1 AS `end`) s) WHERE text = 'a' AND date < 2
SELECT -1 AS a, 1 - -1 AS b, +2 AS c, .5 AS d, 1e3 AS e, 0x1F AS f, r'\d' AS g, b'a' AS h, """x""" AS i, 1<>2 AS j, 8>>1 AS k, ARRAY<STRUCT<a ARRAY<INT64>>>[STRUCT([1])] AS l
SELECT ARRAY<STRING>[] AS a, ARRAY_LENGTH(ARRAY<INT64>[]) AS b, CAST(NULL AS STRING) AS c, NULL AS d, [] AS e, STRUCT<a INT64, b STRING>(1, 'x') AS f
(SELECT id FROM orders ORDER BY id LIMIT 1) UNION ALL (SELECT age FROM people ORDER BY age DESC LIMIT 1) ORDER BY id LIMIT 5
SELECT id FROM orders UNION ALL (SELECT 1 EXCEPT DISTINCT SELECT 2) UNION ALL SELECT 7 ORDER BY 1
SELECT who, COUNT(*) AS n FROM orders GROUP BY who HAVING MAX(qty) > 1 AND who IS NOT NULL ORDER BY SUM(qty) DESC, MIN(id)
SELECT who, COUNT(*) AS n FROM orders AS o GROUP BY o.who QUALIFY RANK() OVER (ORDER BY n DESC) = 1
SELECT id, SUM(id) OVER (w ROWS UNBOUNDED PRECEDING) AS a, SUM(id) OVER (ORDER BY id RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING) AS b FROM orders WINDOW w AS (PARTITION BY who ORDER BY id) ORDER BY id
SELECT a.id, c.age FROM orders a LEFT OUTER JOIN orders b USING (id, who) INNER JOIN people c USING (who) CROSS JOIN people d WHERE d.age = 30 ORDER BY 1
SELECT id, age FROM (orders o JOIN people p ON o.who = p.who) ORDER BY id
SELECT id, t FROM orders o LEFT JOIN o.tags t ORDER BY id, t
SELECT id, (SELECT COUNT(*) FROM o.tags) AS n, ARRAY(SELECT p.key FROM o.params p) AS k FROM orders o ORDER BY id
SELECT id, EXISTS(SELECT * FROM people p WHERE p.who = o.who) AS a, NOT EXISTS(SELECT tags FROM orders) AS b FROM orders o ORDER BY id
SELECT id FROM orders WHERE (id, who) IN (SELECT AS STRUCT 1, 'ann')
SELECT id, CASE WHEN qty IS NULL THEN NULL ELSE qty * 2 END AS a, IF(qty IS NULL, NULL, 'x') AS b, COALESCE(NULL, qty) AS c FROM orders ORDER BY id
SELECT ARRAY_AGG(o ORDER BY id LIMIT 1)[OFFSET(0)].id AS v, ARRAY_AGG(o ORDER BY id DESC LIMIT 1)[0].who AS w FROM orders o
SELECT TIMESTAMP_TRUNC(placed, WEEK(MONDAY)) AS w, EXTRACT(HOUR FROM placed AT TIME ZONE 'Asia/Tokyo') AS h, placed + INTERVAL qty DAY AS p, TIMESTAMP_SUB(placed, INTERVAL -1 HOUR) AS q FROM orders ORDER BY id
SELECT o.*, 1 AS one FROM (SELECT id, who FROM orders) o WHERE id BETWEEN 1 AND 2 ORDER BY one, id
SELECT who, COUNT(*) AS n FROM orders GROUP BY GROUPING SETS ((who, qty), ()) ORDER BY n, who
SELECT x FROM UNNEST([2, 1]) x WHERE x IN (SELECT id FROM orders UNION ALL SELECT age FROM people) ORDER BY x
SELECT ARRAY(SELECT 1 AS x UNION ALL SELECT 2.5 ORDER BY x) AS v
SELECT COUNT(*) AS n FROM (SELECT 1, 2 UNION DISTINCT SELECT 1, 2)
SELECT LENGTH(s.who) AS n FROM (SELECT STRUCT(who, age) AS s FROM people UNION ALL SELECT STRUCT('dee', 1)) ORDER BY n
-- GoogleSQL refuses these, or fails on them.
SELECT id FROM orders WHERE qty = '2'
SELECT qty + 1 AS more FROM orders WHERE more > 1
SELECT id / qty AS v FROM orders
SELECT (SELECT id FROM orders) AS v
SELECT id + 1 AS a, a * 2 AS b FROM orders
SELECT ${id::STRING,id == 1,who ILIKE 'a',id ISNULL,id NOTNULL,id <=> 1,id DIV 2,id ** 2,doc -> 'v',doc ->> 'v',tags[1:2],who ~ 'a',who GLOB 'a',who RLIKE 'a',who SIMILAR TO 'a',id IN (),id > 1 && id < 3,id BETWEEN SYMMETRIC 1 AND 2,id IN tags,who LIKE 'a' ESCAPE '!'} AS v FROM orders
SELECT CAST(id AS ${VARCHAR,TEXT,FLOAT,REAL,HUGEINT,UUID,INT8}) AS v FROM orders
SELECT ${TRY_CAST(who AS INT64),SUBSTRING(who FROM 2),POSITION('a' IN who),LEN(who),LIST_SUM([id]),EPOCH(placed),EXTRACT(EPOCH FROM placed),NOW(),VERSION(),CURRENT_SETTING('threads'),who.upper(),placed AT TIME ZONE 'UTC',placed + INTERVAL '1 day',HEADRACE_STRING('x')} AS v FROM orders
SELECT ${99999999999999999999,[tags],[[1]][0][0],LENGTH(id),who + 1,id AND TRUE,CAST(tags AS STRING),CAST([1] AS INT64[]),TIMESTAMPTZ '2024-01-01',rowid} AS v FROM orders
SELECT ${MEDIAN(id),LIST(id),MAX(tags),MIN(address),SUM(who),SUM(id > 1),COUNT(DISTINCT doc),COUNT(*) FILTER (WHERE id > 1),ARRAY_AGG(tags),ARRAY_AGG(id ORDER BY address)} AS v FROM orders
SELECT ${RANK() OVER (),LAG(id) OVER (),SUM(id) OVER (PARTITION BY rate),SUM(id) OVER (ORDER BY tags),SUM(id) OVER (ORDER BY id GROUPS 1 PRECEDING)} AS v FROM orders
SELECT ${DISTINCT doc,DISTINCT ON (who) id,* EXCLUDE (id),* RENAME (id AS x),id AS at,id INTO copied,COLUMNS('id'),TOP 1 id} FROM orders
SELECT 1 AS v FROM orders ${GROUP BY doc,ORDER BY doc,ORDER BY address,ORDER BY ALL,HAVING TRUE,WHERE id,LIMIT 1 + 1,LIMIT 10 PERCENT,OFFSET 1,FETCH FIRST 1 ROWS ONLY,USING SAMPLE 1,FOR UPDATE}
SELECT id FROM orders LIMIT 1, 2
SELECT age FROM orders ${NATURAL JOIN people,JOIN people,LEFT JOIN people,o SEMI JOIN people USING (who),POSITIONAL JOIN people,JOIN (SELECT 1 AS who) USING (who),CROSS JOIN LATERAL (SELECT id AS age),CROSS JOIN (SELECT id AS age)}
SELECT id FROM orders JOIN (SELECT '1' AS id) USING (id)
SELECT * FROM ${range(3),duckdb_settings(),enable_logging(),duckdb_tables,sqlite_master,pg_tables,pg_catalog.pg_class,information_schema.tables,system.main.duckdb_views,glob('*'),(VALUES (1)),people AS p(a),(DESCRIBE people),(SHOW TABLES)}
SELECT id FROM orders ${UNION,UNION ALL} SELECT who FROM people
SELECT id FROM orders UNION ALL SELECT 1 EXCEPT DISTINCT SELECT 2
SELECT doc FROM orders UNION DISTINCT SELECT doc FROM orders
SELECT id FROM orders WHERE id ${= ANY,> ALL} (SELECT age FROM people)
WITH t AS MATERIALIZED (SELECT 1 AS a) SELECT * FROM t
SELECT ${who.*,(id).x,people.age,id = (SELECT who FROM people LIMIT 1),SUM(SUM(id)),COUNT(DISTINCT address),COUNT(DISTINCT tags),id IS 1,who || 1 IS TRUE AND id,EXTRACT(DOW FROM placed),N'a',1_000,IF(TRUE),CASE id WHEN 'a' THEN 1 END,tags = tags,address < address,tags['a'],SUM(id ORDER BY id) OVER (),COUNT(id IGNORE NULLS),SUM(*),CURRENT_USER,ROW_NUMBER()} AS v FROM orders
SELECT COUNT(id, who) AS v FROM orders
SELECT CONCAT('a', [1]) AS v
SELECT who, id FROM orders GROUP BY who
SELECT DISTINCT who FROM orders ORDER BY id
SELECT who FROM orders o, people p
SELECT 1 AS v FROM people, people
SELECT 1 AS v WHERE TRUE
SELECT COUNT(*) AS v
SELECT * FROM 'people'
SELECT id FROM orders QUALIFY id = 1
SELECT id FROM orders ORDER BY 'id'
SELECT id FROM orders LIMIT '1'
SELECT id FROM orders LIMIT 1.5
