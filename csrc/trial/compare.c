#include "trial/compare.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* All ones is a NaN in every float format, and one that arithmetic never makes by itself. An
 * integer has no such value, so each is poisoned with something far from what it should be. */
enum { FLOAT_POISON = 0xFF, INTEGER_POISON = 0xA5, BLOCK = 1024 };

static int is_float(tf_dtype dtype) { return dtype.code == TF_FLOAT || dtype.code == TF_BFLOAT; }

void tf_poison(void *data, size_t bytes, tf_dtype dtype, const tf_check *check) {
  if (is_float(dtype) || !check->expected) {
    memset(data, is_float(dtype) ? FLOAT_POISON : INTEGER_POISON, bytes);
    return;
  }
  uint8_t *restrict out = data;
  const uint8_t *restrict expected = check->expected;
  for (size_t i = 0; i < bytes; i++) out[i] = expected[i] ^ INTEGER_POISON;
}

static uint64_t bits_at(const void *data, size_t index, tf_dtype dtype) {
  uint64_t bits = 0;
  memcpy(&bits, (const uint8_t *)data + index * (dtype.bits / 8), dtype.bits / 8);
  return bits;
}

static uint64_t repeated(uint8_t byte, tf_dtype dtype) {
  return 0x0101010101010101u * byte >> (64 - dtype.bits);
}

static int64_t signed_value(uint64_t bits, tf_dtype dtype) {
  return (int64_t)(bits << (64 - dtype.bits)) >> (64 - dtype.bits);
}

static float as_float(uint32_t bits) {
  float value;
  memcpy(&value, &bits, 4);
  return value;
}

/* With no branch, so that loops over it vectorise, and with no denormal float, which a kernel's
 * library may have switched off. A denormal half is read as 2^-14 more than it is. */
static inline float half_value(uint32_t bits) {
  uint32_t exponent = bits >> 10 & 31, is_denormal = exponent == 0, sign = bits >> 15 << 31;
  uint32_t raised = (exponent == 31 ? 224 : 112 + is_denormal) << 23;
  return as_float(sign | (((bits & 0x7FFF) << 13) + raised)) -
         as_float(sign | (-is_denormal & 113u << 23));
}

static double value_of(uint64_t bits, tf_dtype dtype) {
  if (dtype.code == TF_INT) return (double)signed_value(bits, dtype);
  if (!is_float(dtype)) return (double)bits;
  if (dtype.code == TF_BFLOAT) return as_float((uint32_t)bits << 16);
  if (dtype.bits == 16) return half_value((uint32_t)bits);
  if (dtype.bits == 32) return as_float((uint32_t)bits);
  double value;
  memcpy(&value, &bits, 8);
  return value;
}

static int is_poison(uint64_t got, uint64_t want, tf_dtype dtype) {
  if (is_float(dtype)) return got == repeated(FLOAT_POISON, dtype);
  return got == (want ^ repeated(INTEGER_POISON, dtype));
}

static int passes(uint64_t got, uint64_t want, tf_dtype dtype, const tf_check *check) {
  if (got == want) return 1;
  if (is_poison(got, want, dtype)) return 0;
  double a = value_of(got, dtype), b = value_of(want, dtype);
  if (!isfinite(b)) return isnan(b) ? isnan(a) : a == b;
  double distance = fabs(a - b);
  if (!is_float(dtype)) distance = fmax(distance, 1); /* Unequal 64-bit values can round alike. */
  return distance <= check->atol + check->rtol * fabs(b);
}

/* A vectorised first look at a whole block. Whatever it doubts goes to `passes`. */
static int floats_are_close(const float *got, const float *want, const tf_check *check) {
  float atol = (float)check->atol, rtol = (float)check->rtol;
  int close = 1;
  for (int i = 0; i < BLOCK; i++) close &= fabsf(got[i] - want[i]) < atol + rtol * fabsf(want[i]);
  return close;
}

static int doubles_are_close(const double *got, const double *want, const tf_check *check) {
  int close = 1;
  for (int i = 0; i < BLOCK; i++) {
    close &= fabs(got[i] - want[i]) < check->atol + check->rtol * fabs(want[i]);
  }
  return close;
}

static void widen(const uint16_t *halves, tf_dtype dtype, float floats[BLOCK]) {
  if (dtype.code == TF_BFLOAT) {
    for (int i = 0; i < BLOCK; i++) floats[i] = as_float((uint32_t)halves[i] << 16);
  } else {
    for (int i = 0; i < BLOCK; i++) floats[i] = half_value(halves[i]);
  }
}

static int block_is_close(const void *got, const void *want, tf_dtype dtype,
                          const tf_check *check) {
  if (dtype.bits == 64) return doubles_are_close(got, want, check);
  if (dtype.bits == 32) return floats_are_close(got, want, check);
  float wide[2][BLOCK];
  widen(got, dtype, wide[0]);
  widen(want, dtype, wide[1]);
  return floats_are_close(wide[0], wide[1], check);
}

static void write_index(char *text, size_t capacity, size_t flat, const tf_tensor *tensor) {
  uint64_t index[TF_MAX_DIMENSIONS];
  for (int i = tensor->ndim - 1; i >= 0; i--) {
    index[i] = flat % (uint64_t)tensor->shape[i];
    flat /= (uint64_t)tensor->shape[i];
  }
  size_t used = 0;
  text[0] = 0;
  for (int i = 0; i < tensor->ndim; i++) {
    used += (size_t)snprintf(text + used, capacity - used, "%s%llu", i ? ", " : "",
                             (unsigned long long)index[i]);
  }
}

static void write_value(char text[32], uint64_t bits, tf_dtype dtype) {
  if (is_float(dtype)) {
    snprintf(text, 32, "%.*g", dtype.bits == 64 ? 17 : 9, value_of(bits, dtype));
  } else if (dtype.code == TF_INT) {
    snprintf(text, 32, "%lld", (long long)signed_value(bits, dtype));
  } else {
    snprintf(text, 32, "%llu", (unsigned long long)bits);
  }
}

typedef struct {
  size_t count, wrong, unwritten, first;
} tally;

static int explain(const void *data, const tf_tensor *tensor, const tf_check *check, tally t,
                   tf_error *error) {
  char index[TF_MAX_DIMENSIONS * 22], got[32], want[32];
  write_index(index, sizeof index, t.first, tensor);
  if (t.unwritten == t.count) {
    return tf_fail(error,
                   "was not written: all %zu elements still hold their poison. If the kernel adds "
                   "to this output, declare it with inout=True",
                   t.count);
  }
  if (t.unwritten == t.wrong) {
    return tf_fail(error, "was not written at [%s], nor at %zu more of its %zu elements", index,
                   t.wrong - 1, t.count);
  }
  write_value(got, bits_at(data, t.first, tensor->dtype), tensor->dtype);
  write_value(want, bits_at(check->expected, t.first, tensor->dtype), tensor->dtype);
  return tf_fail(error,
                 "is wrong at [%s]: got %s, expected %s; %zu of %zu elements differ "
                 "(rtol %.2g, atol %.2g)",
                 index, got, want, t.wrong, t.count, check->rtol, check->atol);
}

static void count_poison(const void *data, tf_dtype dtype, tally *t) {
  for (size_t i = 0; i < t->count; i++) {
    if (is_poison(bits_at(data, i, dtype), 0, dtype) && !t->unwritten++) t->first = i;
  }
  /* A few integers may equal the poison by chance. */
  t->wrong = is_float(dtype) || (t->unwritten == t->count && t->count > 1) ? t->unwritten : 0;
}

static void count_wrong(const void *data, tf_dtype dtype, const tf_check *check, tally *t) {
  size_t width = dtype.bits / 8;
  for (size_t start = 0; start < t->count; start += BLOCK) {
    size_t size = t->count - start < BLOCK ? t->count - start : BLOCK;
    const void *got = (const uint8_t *)data + start * width;
    const void *want = (const uint8_t *)check->expected + start * width;
    if (!memcmp(got, want, size * width)) continue;
    if (size == BLOCK && is_float(dtype) && block_is_close(got, want, dtype, check)) continue;
    for (size_t i = 0; i < size; i++) {
      uint64_t a = bits_at(got, i, dtype), b = bits_at(want, i, dtype);
      if (passes(a, b, dtype, check)) continue;
      if (!t->wrong++) t->first = start + i;
      t->unwritten += (size_t)is_poison(a, b, dtype);
    }
  }
}

int tf_compare(const void *data, size_t bytes, const tf_tensor *tensor, const tf_check *check,
               tf_error *error) {
  tally t = {.count = bytes / (tensor->dtype.bits / 8)};
  if (check->expected) {
    count_wrong(data, tensor->dtype, check, &t);
  } else {
    count_poison(data, tensor->dtype, &t);
  }
  return t.wrong ? explain(data, tensor, check, t, error) : 0;
}
