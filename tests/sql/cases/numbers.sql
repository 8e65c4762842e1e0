n ${+,-,*,/} ${m,f,p,2,0.5}
f ${+,-,*,/} ${g,p}
p ${+,-,*,/} ${q,3,0.1}
SAFE_${ADD,SUBTRACT,MULTIPLY,DIVIDE}(n, m)
SAFE_${ADD,SUBTRACT,MULTIPLY,DIVIDE}(f, g)
SAFE_${ADD,SUBTRACT,MULTIPLY,DIVIDE}(p, q)
${-,SAFE_NEGATE,ABS,SIGN,ROUND,TRUNC,CEIL,CEILING,FLOOR}(${n,f,p})
${ROUND,TRUNC}(${f,p,n}, i)
ROUND(${f,p}, 2)
ROUND(p, i, 'ROUND_HALF_EVEN')
${DIV,MOD}(n, m)
${DIV,MOD}(p, q)
${SQRT,EXP,LN,LOG,LOG10}(${f,k})
${SQRT,LN,LOG10}(p)
EXP(CAST(k AS NUMERIC))
${CBRT,SIN,COS,TAN,ASIN,ACOS,ATAN,SINH,COSH,TANH,ASINH,ACOSH,ATANH}(f)
${POW,LOG,ATAN2,IEEE_DIVIDE}(f, g)
POWER(${k,p}, i)
LOG(p, 2)
${IS_NAN,IS_INF,ABS,SIGN,ROUND,SQRT,EXP,LN,SIN}(IEEE_DIVIDE(k, 0))
IEEE_DIVIDE(k, 0) ${+,*,/} f
n ${&,|,^} m
n ${<<,>>} k
${~,BIT_COUNT}(n)
k | i & 6 ^ 1 << 2
RANGE_BUCKET(k, [0, 2, 10])
RANGE_BUCKET(f, [0, 2.5, 10])
b ${|,^} c
RANGE_BUCKET(k, ints)
k + 2147483647
k - -9223372036854775808
p * q / 7 + k
(f + 1) * (g - 1) / 2
n % 2
${COT,SEC,CSC,COTH,SECH,CSCH}(f)
