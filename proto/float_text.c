/* Both directions work in doubles, whose 29 spare bits settle nearly every case with one multiplication. */
#include "proto/float_text.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_POWER = -65, GREATEST_POWER = 54 };

static double power_of_ten(int64_t exponent)
{
    static const double powers[GREATEST_POWER - LEAST_POWER + 1] = {
        1e-65, 1e-64, 1e-63, 1e-62, 1e-61, 1e-60, 1e-59, 1e-58, 1e-57, 1e-56, 1e-55, 1e-54, 1e-53, 1e-52,
        1e-51, 1e-50, 1e-49, 1e-48, 1e-47, 1e-46, 1e-45, 1e-44, 1e-43, 1e-42, 1e-41, 1e-40, 1e-39, 1e-38,
        1e-37, 1e-36, 1e-35, 1e-34, 1e-33, 1e-32, 1e-31, 1e-30, 1e-29, 1e-28, 1e-27, 1e-26, 1e-25, 1e-24,
        1e-23, 1e-22, 1e-21, 1e-20, 1e-19, 1e-18, 1e-17, 1e-16, 1e-15, 1e-14, 1e-13, 1e-12, 1e-11, 1e-10,
        1e-9,  1e-8,  1e-7,  1e-6,  1e-5,  1e-4,  1e-3,  1e-2,  1e-1,  1e0,   1e1,   1e2,   1e3,   1e4,
        1e5,   1e6,   1e7,   1e8,   1e9,   1e10,  1e11,  1e12,  1e13,  1e14,  1e15,  1e16,  1e17,  1e18,
        1e19,  1e20,  1e21,  1e22,  1e23,  1e24,  1e25,  1e26,  1e27,  1e28,  1e29,  1e30,  1e31,  1e32,
        1e33,  1e34,  1e35,  1e36,  1e37,  1e38,  1e39,  1e40,  1e41,  1e42,  1e43,  1e44,  1e45,  1e46,
        1e47,  1e48,  1e49,  1e50,  1e51,  1e52,  1e53,  1e54};
    return powers[exponent - LEAST_POWER];
}

/* A number's magnitude is `digits` x 10^`exponent`, and a little more if `inexact`. */
typedef struct {
    uint64_t digits; /* the first 19 significant ones */
    int64_t exponent;
    int64_t written_exponent;
    bool negative, inexact;
} decimal;

static bool is_digit(const char *at, const char *end)
{
    return at < end && *at >= '0' && *at <= '9';
}

static inline const char *scan_digits(decimal *number, const char *at, const char *end)
{
    uint64_t digits = number->digits;
    for (; is_digit(at, end) && digits < UINT64_C(1000000000000000000); at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    number->digits = digits;
    for (; is_digit(at, end); at++) {
        number->exponent++;
        number->inexact |= *at != '0';
    }
    return at;
}

static const char *scan_exponent(decimal *number, const char *at, const char *end)
{
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    if (!is_digit(at, end))
        return NULL;
    int64_t value = 0;
    for (; is_digit(at, end); at++)
        if (value < INT64_C(1) << 56) /* beyond what any run of digits could offset */
            value = value * 10 + (*at - '0');
    number->written_exponent = negative ? -value : value;
    number->exponent += number->written_exponent;
    return at;
}

static inline size_t scan_decimal(decimal *number, const char *text, size_t size)
{
    *number = (decimal){.negative = size > 0 && *text == '-'};
    const char *at = text + number->negative, *end = text + size;
    if (!is_digit(at, end) || (*at == '0' && is_digit(at + 1, end)))
        return 0;
    at = scan_digits(number, at, end);
    if (at < end && *at == '.') {
        const char *fraction = at + 1;
        if (!is_digit(fraction, end))
            return 0;
        at = scan_digits(number, fraction, end);
        number->exponent -= at - fraction;
    }
    if (at < end && (*at == 'e' || *at == 'E'))
        at = scan_exponent(number, at + 1, end);
    return at ? (size_t)(at - text) : 0;
}

/* For a number almost halfway between two floats. strtof sees no decimal point, so the locale plays no part.
 * No halfway point has over 113 digits; past those, all that matters is whether the rest are zeros. */
static float round_exactly(const char *text, size_t length, int64_t exponent)
{
    enum { KEPT = 120 };
    char plain[KEPT + 32];
    size_t used = 0;
    bool in_fraction = false, inexact = false;
    for (size_t i = 0; i < length && text[i] != 'e' && text[i] != 'E'; i++) {
        in_fraction |= text[i] == '.';
        if (text[i] == '.' || text[i] == '-')
            continue;
        exponent -= in_fraction;
        if (used == KEPT) {
            exponent++;
            inexact |= text[i] != '0';
        } else if (used > 0 || text[i] != '0') {
            plain[used++] = text[i];
        }
    }
    (void)snprintf(plain + used, sizeof plain - used, "%de%lld", inexact, (long long)exponent - 1);
    return strtof(plain, NULL);
}

size_t sn_float_parse(float *out, const char *text, size_t size)
{
    decimal number;
    size_t length = scan_decimal(&number, text, size);
    float magnitude = 0;
    if (length > 0 && number.digits > 0 && number.exponent >= LEAST_POWER) {
        double near = number.exponent > GREATEST_POWER
                          ? INFINITY
                          : (double)number.digits * power_of_ten(number.exponent);
        /* Three roundings leave `near` within 2^-51 of the truth. */
        magnitude = (float)(near * (1 - 0x1p-50));
        if (magnitude != (float)(near * (1 + 0x1p-50)))
            magnitude = round_exactly(text, length, number.written_exponent);
    }
    *out = copysignf(magnitude, 0.5F - (float)number.negative);
    return length;
}

size_t sn_integer_parse(int64_t *out, const char *text, size_t size)
{
    decimal number;
    size_t length = scan_decimal(&number, text, size);
    *out = 0;
    for (; number.digits > 0 && number.exponent < 0 && number.digits % 10 == 0; number.exponent++)
        number.digits /= 10;
    for (; number.digits > 0 && number.exponent > 0 && number.digits <= INT64_MAX / 10; number.exponent--)
        number.digits *= 10;
    if (number.inexact || (number.digits > 0 && number.exponent != 0) ||
        number.digits > (uint64_t)INT64_MAX + number.negative)
        return 0;
    *out = (int64_t)(number.negative ? 0 - number.digits : number.digits);
    return length;
}

enum { DIGITS = 9 };

/* As ilogb, without the call. Every float but zero is a normal double. */
static int binary_exponent(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (int)(bits >> 52) - 1023;
}

/* Rounds a positive float to nine digits, the first of which stands for 10^`*exponent`. The last three are
 * zeros where that still reads back as the same float. */
static uint32_t nine_digits(int *exponent, float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits--;
    float below;
    memcpy(&below, &bits, sizeof below);

    *exponent = (binary_exponent(value) * 1233) >> 12; /* times log10(2): right, or one short */
    *exponent += value >= power_of_ten(*exponent + 1);
    double scale = power_of_ten(DIGITS - 1 - *exponent), scaled = value * scale;
    /* The gap below is never wider than the gap above. The margin covers the rounding of `scaled`. */
    double slack = ((double)value - below) * scale / 2 - 1e-5;

    uint32_t whole = (uint32_t)scaled, best = (uint32_t)(2 * scaled + 1) / 2;
    const uint32_t shorter[] = {(whole + 5) / 10 * 10, (whole + 50) / 100 * 100, (whole + 500) / 1000 * 1000};
    for (size_t i = 0; i < sizeof shorter / sizeof *shorter; i++)
        best = fabs(shorter[i] - scaled) < slack ? shorter[i] : best;
    if (best < 1000000000)
        return best;
    ++*exponent;
    return best / 10;
}

/* The eight decimal digits of `value`, one in each byte and the first in the lowest. Each step halves every
 * group at once, dividing by 100 and then by 10 with a multiplication. */
static uint64_t spread_digits(uint32_t value)
{
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x0000007F0000007F);
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (twos * 103 >> 10) & UINT64_C(0x000F000F000F000F);
    return tens | (twos - 10 * tens) << 8;
}

/* Writes the digits with a point after the first `whole` of them, and no needless zeros. */
static char *put_digits(char *at, uint32_t digits, int whole)
{
    uint64_t rest = spread_digits(digits % 100000000), text = rest | UINT64_C(0x3030303030303030);
    int significant = DIGITS - (rest ? __builtin_clzll(rest) / 8 : 8);
    at[0] = (char)('0' + digits / 100000000);
    memcpy(at + 1, &text, sizeof text);
    if (whole == 0)
        return at + significant;
    text = whole < DIGITS ? text >> 8 * (whole - 1) : '0';
    at[whole] = '.';
    memcpy(at + whole + 1, &text, sizeof text);
    return at + 1 + (significant > whole ? significant : whole + 1);
}

size_t sn_float_format(char out[SN_FLOAT_TEXT_SIZE], float value)
{
    static const char leading_zeros[] = {'0', '.', '0', '0', '0'};
    int exponent = 0;
    uint32_t digits = value == 0 ? 0 : nine_digits(&exponent, fabsf(value));
    out[0] = '-';
    char *at = out + (signbit(value) != 0);
    if (exponent >= 0 && exponent < DIGITS) {
        at = put_digits(at, digits, exponent + 1);
    } else if (exponent < 0 && exponent >= -4) {
        memcpy(at, leading_zeros, sizeof leading_zeros);
        at = put_digits(at + 1 - exponent, digits, 0);
    } else {
        at = put_digits(at, digits, 1);
        *at++ = 'e';
        *at++ = exponent < 0 ? '-' : '+';
        *at++ = (char)('0' + abs(exponent) / 10);
        *at++ = (char)('0' + abs(exponent) % 10);
    }
    return (size_t)(at - out);
}
