// From a range that includes zero to a scale and a zero point. docs/reference/operators.md has the formulas.

const uint PARTIAL = 0;
const uint ASYMMETRIC = 1;
const uint SYMMETRIC = 2;
const uint MAGNITUDE = 3;
const uint TOKEN_ASYMMETRIC = 4;
const uint AFFINE_ASYMMETRIC = 5;
const uint UNCLIPPED = 6;
const uint POWER_OF_TWO = 7;

struct Rule {
  uint formula;
  float intervals;
  float eps;
  float ceiling;
  int quant_min;
  int quant_max;
  int fixed_zero;
};

float at_least(float x, float bound) {
  return is_nan(x) || floatBitsToInt(x) > floatBitsToInt(bound) ? x : bound;
}

// 2^rne(log2 x): the significand rounds up from the square root of 2.
float nearest_power_of_two(float x) {
  uint bits = magnitude_bits(x);
  return bits >= INFINITY_BITS ? x : uintBitsToFloat((bits + 0x4AFB0Cu) & INFINITY_BITS);
}

float choose_scale(Rule rule, float low, float high) {
  float depth = uintBitsToFloat(magnitude_bits(low));
  float extent = uintBitsToFloat(max(magnitude_bits(low), magnitude_bits(high)));
  if (rule.formula == MAGNITUDE || rule.formula == POWER_OF_TWO) {
    extent = at_least(extent, rule.eps);
    bool too_large = !is_nan(extent) && floatBitsToInt(extent) > floatBitsToInt(rule.ceiling);
    float scale = exact_divide(too_large ? rule.ceiling : extent, rule.intervals);
    return rule.formula == POWER_OF_TWO ? nearest_power_of_two(scale) : scale;
  }
  if (rule.formula == UNCLIPPED && !is_nan(extent)) {
    float down = exact_divide(low, float(rule.quant_min));
    float up = exact_divide(high, float(rule.quant_max));
    return at_least(is_nan(down) || is_nan(up) ? up : at_least(down, up), rule.eps);
  }
  if (rule.formula != SYMMETRIC) extent = exact_add(high, depth);
  return at_least(exact_divide(extent, rule.intervals), rule.eps);
}

int choose_zero(Rule rule, float low, float high, float scale) {
  float lowest = float(rule.quant_min), highest = float(rule.quant_max);
  precise float a = exact_divide(low, scale), zero;
  if (rule.formula == TOKEN_ASYMMETRIC) {
    precise float b = exact_divide(high, scale);
    precise float error = (lowest + a) + (highest + b);
    zero = error > 0.0 && !is_nan(error) ? lowest - a : highest - b;
  } else if (rule.formula == AFFINE_ASYMMETRIC || rule.formula == ASYMMETRIC) {
    zero = lowest - roundEven(a);
  } else {
    return rule.fixed_zero;
  }
  if (is_nan(zero)) return clamp(0, rule.quant_min, rule.quant_max);
  if (rule.formula == ASYMMETRIC) {  // subtracts as integers
    uint range = uint(rule.quant_max) - uint(rule.quant_min);
    return rule.quant_min + int(-a >= 4294967296.0 ? range : min(uint(-roundEven(a)), range));
  }
  return zero >= highest ? rule.quant_max : int(roundEven(max(zero, lowest)));
}
