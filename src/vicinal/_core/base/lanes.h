/* Vector primitives that Cython cannot spell. lanes.pxd says what each one does.
 * GCC and Clang vector extensions are the portable form; intrinsics stand in where they win. */
#ifndef VICINAL_LANES_H
#define VICINAL_LANES_H
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h> /* It takes a tenth of the time to read. */
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512F__)
#define LANES 8
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define LANES 4
#define X86(name) _mm256_##name
#else
#define LANES 2
#if defined(__SSE2__)
#define X86(name) _mm_##name
#endif
#endif

#define FLOAT_LANES (2 * LANES)
#define PRIMITIVE static inline __attribute__((always_inline, unused))
#define inlined __attribute__((always_inline)) void
#define VECTOR(type, count) type __attribute__((vector_size(sizeof(type) * (count))))
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)
typedef VECTOR(double, LANES) lanes;
typedef VECTOR(float, LANES) single_lanes;
typedef VECTOR(int64_t, LANES) counters;
typedef VECTOR(int32_t, FLOAT_LANES) words;
typedef VECTOR(float, FLOAT_LANES) floats;

PRIMITIVE lanes splat(double x) { return x - (lanes){0}; }
PRIMITIVE lanes load(const void *from) { lanes v; memcpy(&v, from, sizeof v); return v; }
PRIMITIVE void store(void *to, lanes v) { memcpy(to, &v, sizeof v); }
PRIMITIVE lanes with_bits(lanes v, int64_t bits) { return (lanes)((counters)v | bits); }
PRIMITIVE lanes with_bits_of(lanes a, lanes b) { return (lanes)((counters)a | (counters)b); }
PRIMITIVE lanes keeping_bits(lanes v, int64_t bits) { return (lanes)((counters)v & bits); }
PRIMITIVE lanes shifted_left(lanes v, int n) { return (lanes)((VECTOR(uint64_t, LANES))v << n); }
PRIMITIVE lanes shifted_right(lanes v, int n) { return (lanes)((VECTOR(uint64_t, LANES))v >> n); }
PRIMITIVE lanes lane_numbers(void) { lanes v = {0}; EACH_LANE v[lane] = lane; return v; }
PRIMITIVE lanes absolute(lanes v) { return keeping_bits(v, INT64_MAX); }
PRIMITIVE lanes to_integers(lanes v) { return keeping_bits(v + 0x1p52, ((int64_t)1 << 52) - 1); }
PRIMITIVE counters no_counts(void) { return (counters){0}; }
PRIMITIVE void store_counts(int64_t *to, counters v) { memcpy(to, &v, sizeof v); }
PRIMITIVE void store_single(float *to, lanes v) {
    single_lanes narrow = __builtin_convertvector(v, single_lanes);
    memcpy(to, &narrow, sizeof narrow);
}
#define STORE_AS(bits) \
    PRIMITIVE void store_int##bits(int##bits##_t *to, lanes v) { \
        VECTOR(int##bits##_t, LANES) whole = __builtin_convertvector( \
            __builtin_convertvector(v, VECTOR(int32_t, LANES)), VECTOR(int##bits##_t, LANES)); \
        memcpy(to, &whole, sizeof whole); \
    }
STORE_AS(8) STORE_AS(16) STORE_AS(32)
PRIMITIVE unsigned first_bits(ptrdiff_t n) {
    n = n < 0 ? 0 : n;
    return (1u << (n > LANES ? LANES : n)) - 1;
}

#if LANES == 8
typedef __mmask8 test;
PRIMITIVE test less(lanes a, lanes b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
PRIMITIVE test at_most(lanes a, lanes b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
PRIMITIVE test equal(lanes a, lanes b) { return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ); }
PRIMITIVE test first_lanes(ptrdiff_t n) { return first_bits(n); }
PRIMITIVE test either(test a, test b) { return _kor_mask8(a, b); }
PRIMITIVE test both(test a, test b) { return a & b; }
PRIMITIVE test from_mask(unsigned mask) { return mask; }
PRIMITIVE unsigned bits(test t) { return t; }
PRIMITIVE unsigned sign_bits(lanes v) { return _mm512_movepi64_mask((__m512i)v); }
PRIMITIVE lanes where(test t, lanes a, lanes b) { return _mm512_mask_blend_pd(t, b, a); }
PRIMITIVE counters count_where(counters c, test t) {
    return (counters)_mm512_mask_add_epi64((__m512i)c, t, (__m512i)c, _mm512_set1_epi64(1));
}
PRIMITIVE lanes compress(unsigned keep, lanes v) { return _mm512_mask_compress_pd(v, keep, v); }
PRIMITIVE lanes load_single(const float *from) { return _mm512_cvtps_pd(_mm256_loadu_ps(from)); }
PRIMITIVE void store_some(void *to, lanes v, ptrdiff_t n) {
    _mm512_mask_storeu_pd(to, first_bits(n), v);
}
PRIMITIVE void store_some_single(float *to, lanes v, ptrdiff_t n) {
    _mm256_mask_storeu_ps(to, first_bits(n), _mm512_cvtpd_ps(v));
}
PRIMITIVE lanes load_some(const double *from, ptrdiff_t n) {
    return _mm512_maskz_loadu_pd(first_bits(n), from);
}
PRIMITIVE double lowest(lanes v) { return _mm512_reduce_min_pd(v); }
PRIMITIVE double highest(lanes v) { return _mm512_reduce_max_pd(v); }
PRIMITIVE double total(lanes v) { return _mm512_reduce_add_pd(v); }
PRIMITIVE unsigned at_least_bits(floats a, floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }
#else
typedef counters test;
PRIMITIVE test less(lanes a, lanes b) { return (test)(a < b); }
PRIMITIVE test at_most(lanes a, lanes b) { return (test)(a <= b); }
PRIMITIVE test equal(lanes a, lanes b) { return (test)(a == b); }
PRIMITIVE test first_lanes(ptrdiff_t n) { return less(lane_numbers(), splat((double)n)); }
PRIMITIVE test from_mask(unsigned mask) {
    test own;
    EACH_LANE own[lane] = 1 << lane;
    return (own & (int64_t)mask) == own;
}
PRIMITIVE lanes where(test t, lanes a, lanes b) { return (lanes)((t & (test)a) | (~t & (test)b)); }
PRIMITIVE test either(test a, test b) { return a | b; }
PRIMITIVE test both(test a, test b) { return a & b; }
PRIMITIVE counters count_where(counters c, test t) { return c - t; }
PRIMITIVE double lowest(lanes v) { double x = v[0]; EACH_LANE x = v[lane] < x ? v[lane] : x; return x; }
PRIMITIVE double highest(lanes v) { double x = v[0]; EACH_LANE x = v[lane] > x ? v[lane] : x; return x; }
PRIMITIVE double total(lanes v) { double x = -0.0; EACH_LANE x += v[lane]; return x; }
#ifdef X86
PRIMITIVE unsigned sign_bits(lanes v) { return X86(movemask_pd)(v); }
PRIMITIVE unsigned at_least_bits(floats a, floats b) { return X86(movemask_ps)((floats)(a >= b)); }
#else
PRIMITIVE unsigned sign_bits(lanes v) { return (((test)v)[0] < 0) | (((test)v)[1] < 0) << 1; }
PRIMITIVE unsigned at_least_bits(floats a, floats b) {
    words hit = (a >= b) & (words){1, 2, 4, 8};
    return hit[0] + hit[1] + hit[2] + hit[3];
}
#endif
PRIMITIVE unsigned bits(test t) { return sign_bits((lanes)t); }
#endif

#if LANES == 4
#define ORDER(a, b, c, d) {2*a, 2*a + 1, 2*b, 2*b + 1, 2*c, 2*c + 1, 2*d, 2*d + 1}
PRIMITIVE lanes compress(unsigned keep, lanes v) {
    static const words orders[16] = {
        ORDER(0, 0, 0, 0), ORDER(0, 0, 0, 0), ORDER(1, 0, 0, 0), ORDER(0, 1, 0, 0),
        ORDER(2, 0, 0, 0), ORDER(0, 2, 0, 0), ORDER(1, 2, 0, 0), ORDER(0, 1, 2, 0),
        ORDER(3, 0, 0, 0), ORDER(0, 3, 0, 0), ORDER(1, 3, 0, 0), ORDER(0, 1, 3, 0),
        ORDER(2, 3, 0, 0), ORDER(0, 2, 3, 0), ORDER(1, 2, 3, 0), ORDER(0, 1, 2, 3)};
    return (lanes)_mm256_permutevar8x32_ps((__m256)v, (__m256i)orders[keep]);
}
PRIMITIVE lanes load_single(const float *from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
PRIMITIVE void store_some(void *to, lanes v, ptrdiff_t n) {
    _mm256_maskstore_pd(to, (__m256i)first_lanes(n), v);
}
PRIMITIVE lanes load_some(const double *from, ptrdiff_t n) {
    return _mm256_maskload_pd(from, (__m256i)first_lanes(n));
}
#elif LANES == 2
PRIMITIVE lanes compress(unsigned keep, lanes v) {
    int64_t first = -(int64_t)(keep & 1);
    return where((test){first, first}, v, (lanes){v[1], v[1]});
}
PRIMITIVE lanes load_single(const float *from) { return (lanes){from[0], from[1]}; }
PRIMITIVE void store_some(void *to, lanes v, ptrdiff_t n) {
    if (n > 1) memcpy(to, &v, 16); else if (n > 0) memcpy(to, &v, 8);
}
PRIMITIVE lanes load_some(const double *from, ptrdiff_t n) {
    return (lanes){n > 0 ? from[0] : 0, n > 1 ? from[1] : 0};
}
#endif
#if LANES < 8
PRIMITIVE void store_some_single(float *to, lanes v, ptrdiff_t n) {
    EACH_LANE if (lane < n) to[lane] = (float)v[lane];
}
#endif

PRIMITIVE int count_bits(unsigned m) { return LANES == 2 ? m - (m >> 1) : __builtin_popcount(m); }

#ifdef X86
PRIMITIVE lanes minimum(lanes a, lanes b) { return X86(min_pd)(a, b); }
PRIMITIVE lanes maximum(lanes a, lanes b) { return X86(max_pd)(a, b); }
PRIMITIVE lanes square_root(lanes v) { return X86(sqrt_pd)(v); }
#else
PRIMITIVE lanes minimum(lanes a, lanes b) { return where(less(a, b), a, b); }
PRIMITIVE lanes maximum(lanes a, lanes b) { return where(less(b, a), a, b); }
PRIMITIVE lanes square_root(lanes v) { EACH_LANE v[lane] = __builtin_sqrt(v[lane]); return v; }
#endif

/* For bounds alone, which hold with or without fused rounding. */
PRIMITIVE words splat_word(int32_t x) { return x + (words){0}; }
PRIMITIVE floats splat_float(float x) { return x - (floats){0}; }
PRIMITIVE words load_words(const void *from) { words v; memcpy(&v, from, sizeof v); return v; }
PRIMITIVE floats load_floats(const float *from) { return (floats)load_words(from); }
PRIMITIVE void store_words(void *to, words v) { memcpy(to, &v, sizeof v); }
PRIMITIVE floats to_floats(words v) { return __builtin_convertvector(v, floats); }
PRIMITIVE void store_floats(float *to, floats v) { memcpy(to, &v, sizeof v); }
#ifdef X86
PRIMITIVE floats larger_floats(floats a, floats b) { return X86(max_ps)(a, b); }
PRIMITIVE floats smaller_floats(floats a, floats b) { return X86(min_ps)(a, b); }
PRIMITIVE floats root_floats(floats v) { return X86(sqrt_ps)(v); }
#else
PRIMITIVE floats larger_floats(floats a, floats b) {
    return (floats)where((test)(a > b), (lanes)a, (lanes)b);
}
PRIMITIVE floats smaller_floats(floats a, floats b) { return -larger_floats(-a, -b); }
PRIMITIVE floats root_floats(floats v) {
    for (int lane = 0; lane < FLOAT_LANES; lane++) v[lane] = __builtin_sqrtf(v[lane]);
    return v;
}
#endif
PRIMITIVE floats absolute_floats(floats v) { return (floats)((words)v & INT32_MAX); }
PRIMITIVE words ones_at_least(floats a, floats b) { return (words)(a >= b); }
PRIMITIVE words bits_of_floats(floats v) { return (words)v; }
PRIMITIVE floats floats_of_bits(words v) { return (floats)v; }
#define ZIP_2(at) at, at + FLOAT_LANES, at + 1, at + 1 + FLOAT_LANES
#define ZIP_4(at) ZIP_2(at), ZIP_2(at + 2)
#define ZIP_8(at) ZIP_4(at), ZIP_4(at + 4)
#define ZIP_OF(count, at) ZIP_##count(at)
#define ZIP_PLACES(count, at) ZIP_OF(count, at)
#ifdef __clang__
#define ZIP(a, b, at) __builtin_shufflevector(a, b, ZIP_PLACES(LANES, at))
#else
#define ZIP(a, b, at) __builtin_shuffle(a, b, (words){ZIP_PLACES(LANES, at)})
#endif
PRIMITIVE void transpose_floats(floats *rows) {
    for (int width = 1; width < FLOAT_LANES; width *= 2) {
        floats old[FLOAT_LANES];
        for (int row = 0; row < FLOAT_LANES; row++) old[row] = rows[row];
        EACH_LANE {
            rows[2 * lane] = ZIP(old[lane], old[lane + LANES], 0);
            rows[2 * lane + 1] = ZIP(old[lane], old[lane + LANES], LANES);
        }
    }
}
PRIMITIVE float lowest_float(floats v) {
#if LANES == 8
    return _mm512_reduce_min_ps(v);
#elif LANES == 4
    __m128 half = _mm_min_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_min_ps(half, _mm_movehl_ps(half, half));
    return _mm_min_ss(half, _mm_movehdup_ps(half))[0];
#else
    v = smaller_floats(v, (floats){v[2], v[3], v[0], v[1]});
    return v[1] < v[0] ? v[1] : v[0];
#endif
}
#ifdef __FMA__
PRIMITIVE floats multiply_add(floats a, floats b, floats c) { return X86(fmadd_ps)(a, b, c); }
PRIMITIVE lanes add_product(lanes sum, lanes a, lanes b) { return X86(fmadd_pd)(a, b, sum); }
#else
PRIMITIVE floats multiply_add(floats a, floats b, floats c) { return a * b + c; }
PRIMITIVE lanes add_product(lanes sum, lanes a, lanes b) { return a * b + sum; }
#endif

#if LANES > 2 || defined(__aarch64__)
#define HAS_BYTE_LOOK_UP 1
#else
#define HAS_BYTE_LOOK_UP 0
#endif
PRIMITIVE words look_up_bytes(const uint8_t *table, words places) {
#if LANES == 8
    __m512i tables = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
    return (words)_mm512_shuffle_epi8(tables, (__m512i)places);
#elif LANES == 4
    __m256i tables = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return (words)_mm256_shuffle_epi8(tables, (__m256i)places);
#elif defined(__aarch64__)
    return (words)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)places);
#else
    __builtin_trap();
#endif
}

typedef VECTOR(uint8_t, 8 * LANES) bytes;
#ifdef X86
typedef VECTOR(long long, LANES) raw;
PRIMITIVE bytes larger_bytes(bytes a, bytes b) { return (bytes)X86(max_epu8)((raw)a, (raw)b); }
PRIMITIVE bytes byte_gaps(bytes a, bytes b) {
    return (bytes)(X86(subs_epu8)((raw)a, (raw)b) | X86(subs_epu8)((raw)b, (raw)a));
}
#else
PRIMITIVE bytes larger_bytes(bytes a, bytes b) { return a ^ ((a ^ b) & (bytes)(b > a)); }
PRIMITIVE bytes byte_gaps(bytes a, bytes b) { return (larger_bytes(a, b) << 1) - a - b; }
#endif
PRIMITIVE lanes splat_bytes(const void *from) {
    int64_t eight;
    memcpy(&eight, from, 8);
    return (lanes)(eight + (counters){0});
}
PRIMITIVE lanes add_byte_gaps(lanes sum, lanes a, lanes b) {
#if defined(X86)
    return (lanes)((raw)sum + X86(sad_epu8)((raw)a, (raw)b));
#elif defined(__aarch64__)
    uint32x4_t fours = vpaddlq_u16(vpaddlq_u8(vabdq_u8((uint8x16_t)a, (uint8x16_t)b)));
    return (lanes)vpadalq_u32((uint64x2_t)sum, fours);
#else
    counters total = (counters)sum;
    for (int i = 0; i < 8 * LANES; i++) total[i / 8] += byte_gaps((bytes)a, (bytes)b)[i];
    return (lanes)total;
#endif
}
PRIMITIVE lanes larger_byte_gaps(lanes most, lanes a, lanes b) {
    return (lanes)larger_bytes((bytes)most, byte_gaps((bytes)a, (bytes)b));
}
PRIMITIVE lanes add_largest_byte(lanes sum, lanes v) {
    for (int n = 32; n >= 8; n /= 2) v = (lanes)larger_bytes((bytes)v, (bytes)shifted_right(v, n));
    return (lanes)((counters)sum + ((counters)v & 255));
}

#ifdef __aarch64__
#define BYTE_OFFSET 0
#else
#define BYTE_OFFSET 128
#endif
#if defined(__AVX512VNNI__)
#define VNNI(instruction) instruction
#elif defined(__AVXVNNI__)
#define VNNI(instruction) "%{vex%} " instruction
#endif
#if defined(VNNI) || defined(__ARM_FEATURE_DOTPROD)
#define HAS_BYTE_DOT 1
#else
#define HAS_BYTE_DOT 0
#endif

/* VNNI is in assembly, because GCC copies the accumulator around each use of the intrinsics. */
PRIMITIVE words add_byte_dots(words sum, words a, words b) {
#if defined(VNNI)
    __asm__(VNNI("vpdpbusd %2, %1, %0") : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif HAS_BYTE_DOT
    return (words)vdotq_s32((int32x4_t)sum, (int8x16_t)a, (int8x16_t)b);
#else
    __builtin_trap();
#endif
}
PRIMITIVE words add_short_dots(words sum, words a, words b) {
#if defined(VNNI)
    __asm__(VNNI("vpdpwssd %2, %1, %0") : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(X86)
    return sum + (words)X86(madd_epi16)((raw)a, (raw)b);
#elif defined(__aarch64__)
    int16x4_t pair = vget_low_s16((int16x8_t)b);
    int32x4_t half = vmlal_lane_s16((int32x4_t)sum, vmovn_s32((int32x4_t)a), pair, 0);
    return (words)vmlal_lane_s16(half, vshrn_n_s32((int32x4_t)a, 16), pair, 1);
#else
    typedef VECTOR(int16_t, 4 * LANES) shorts;
    for (int i = 0; i < 4 * LANES; i++) sum[i / 2] += ((shorts)a)[i] * ((shorts)b)[i];
    return sum;
#endif
}
#endif
