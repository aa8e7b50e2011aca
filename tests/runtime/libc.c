/* The part of the C library that test programs use.
 * Compile with -ffreestanding, so that the loops here don't become calls to themselves. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- stdio.h: line-buffered standard output ---- */

static char line[256];
static int line_length;

static void flush(void) {
    for (long done = 0, n; done < line_length; done += n)
        if ((n = write(1, line + done, line_length - done)) <= 0) break;
    line_length = 0;
}

int putchar(int c) {
    line[line_length++] = c;
    if (c == '\n' || line_length == sizeof line) flush();
    return (unsigned char)c;
}

int puts(const char *s) {
    while (*s) putchar(*s++);
    return putchar('\n');
}

/* Writes at least `digits` digits, ending just before `end`; returns where they start. */
static char *format_integer(char *end, uint64_t v, unsigned base, int digits, int upper) {
    for (; v || digits > 0; v /= base, digits--)
        *--end = (upper ? "0123456789ABCDEF" : "0123456789abcdef")[v % base];
    return end;
}

/* As above for %f. Good for v < 2^64 and about 15 significant digits. */
static char *format_fixed(char *end, double v, int decimals) {
    if (!(v < 0x1p64))
        return memcpy(end - 3, __builtin_isnan(v) ? "nan" : __builtin_isinf(v) ? "inf" : "big", 3);
    uint64_t scale = 1, whole = v;
    for (int i = 0; i < decimals; i++) scale *= 10;
    double scaled = (v - whole) * scale;
    uint64_t fraction = scaled;
    double rest = scaled - fraction;
    fraction += rest > 0.5 || (rest == 0.5 && (decimals ? fraction : whole) & 1);
    if (fraction == scale) fraction = 0, whole++;
    end = format_integer(end, fraction, 10, decimals, 0);
    if (decimals) *--end = '.';
    return format_integer(end, whole, 10, 1, 0);
}

static int parse_number(const char **s) {
    int n = 0;
    while (**s >= '0' && **s <= '9') n = n * 10 + *(*s)++ - '0';
    return n;
}

static int repeat(char c, int n) {
    for (int i = 0; i < n; i++) putchar(c);
    return n > 0 ? n : 0;
}

/* Supports %[-0][width][.precision][hh|h|l|ll|z] with d i u o x X p c s f %.
 * Anything else aborts, so that a test never passes on wrong output. */
int vprintf(const char *f, va_list args) {
    enum { MAX_PRECISION = 19 };
    int count = 0;
    for (; *f; f++) {
        if (*f != '%' || *++f == '%') {
            count += repeat(*f, 1);
            continue;
        }
        int left = 0, zeros = 0, precision = -1, size = 0;
        for (; *f == '-' || *f == '0'; f++) *f == '-' ? left++ : zeros++;
        int width = parse_number(&f);
        if (*f == '.') f++, precision = parse_number(&f);
        for (; *f == 'h' || *f == 'l' || *f == 'z'; f++) size += *f == 'h' ? -1 : 1;
        int bits = size >= 2 ? 64 : size == 1 ? 8 * sizeof(long) : size == -1 ? 16 : size < 0 ? 8 : 32;

        char buffer[48], *end = buffer + sizeof buffer, *text;
        const char *prefix = "";
        switch (*f != 's' && precision > MAX_PRECISION ? 0 : *f) {
        case 'c':
            text = end - 1;
            *text = va_arg(args, int);
            break;
        case 's':
            text = end = va_arg(args, char *);
            while (end - text != precision && *end) end++;
            break;
        case 'f': {
            double v = va_arg(args, double);
            if (__builtin_signbit(v)) prefix = "-", v = -v;
            text = format_fixed(end, v, precision < 0 ? 6 : precision);
            break;
        }
        case 'd': case 'i': case 'u': case 'o': case 'x': case 'X': case 'p': {
            uint64_t mask = UINT64_MAX >> (64 - bits);
            uint64_t v = (bits == 64 ? va_arg(args, uint64_t) : va_arg(args, unsigned)) & mask;
            if ((*f == 'd' || *f == 'i') && v > mask / 2) prefix = "-", v = -v & mask;
            if (*f == 'p') prefix = "0x";
            if (precision >= 0) zeros = 0;
            unsigned base = *f == 'o' ? 8 : strchr("xXp", *f) ? 16 : 10;
            text = format_integer(end, v, base, precision < 0 ? 1 : precision, *f == 'X');
            break;
        }
        default:
            puts("\nrt: unsupported printf conversion");
            abort();
        }
        int padding = width - (end - text) - (int)strlen(prefix);
        if (!left && !zeros) count += repeat(' ', padding);
        while (*prefix) count += repeat(*prefix++, 1);
        if (!left && zeros) count += repeat('0', padding);
        while (text < end) count += repeat(*text++, 1);
        if (left) count += repeat(' ', padding);
    }
    return count;
}

int printf(const char *format, ...) {
    va_list args;
    va_start(args, format);
    int count = vprintf(format, args);
    va_end(args);
    return count;
}

/* Every stream is standard output. */
int fprintf(FILE *stream, const char *format, ...) {
    (void)stream;
    va_list args;
    va_start(args, format);
    int count = vprintf(format, args);
    va_end(args);
    return count;
}

/* ---- stdlib.h ---- */

int atoi(const char *s) { return *s == '-' ? -atoi(s + 1) : parse_number(&s); }

void exit(int status) {
    flush();
    _exit(status);
}

/* 134 is what a shell reports for SIGABRT. */
void abort(void) { exit(134); }

/* A bump allocator: memory is never reused, and so is always zero. */
void *malloc(size_t size) {
    static _Alignas(16) char heap[64 << 20];
    static size_t used;
    if (size > sizeof heap - used) return NULL;
    void *p = heap + used;
    used += (size + 15) & ~(size_t)15;
    return p;
}

void *calloc(size_t count, size_t size) {
    return size && count > SIZE_MAX / size ? NULL : malloc(count * size);
}

void free(void *p) { (void)p; }

/* ---- string.h ---- */

void *memmove(void *dst, const void *src, size_t n) {
    char *d = dst;
    const char *s = src;
    if ((uintptr_t)d < (uintptr_t)s)
        while (n--) *d++ = *s++;
    else
        while (n--) d[n] = s[n];
    return dst;
}

void *memcpy(void *dst, const void *src, size_t n) { return memmove(dst, src, n); }

void *memset(void *dst, int c, size_t n) {
    for (char *d = dst; n--;) *d++ = c;
    return dst;
}

void *memchr(const void *s, int c, size_t n) {
    for (const unsigned char *p = s; n--; p++)
        if (*p == (unsigned char)c) return (void *)p;
    return NULL;
}

int memcmp(const void *a, const void *b, size_t n) {
    for (const unsigned char *p = a, *q = b; n--; p++, q++)
        if (*p != *q) return *p - *q;
    return 0;
}

size_t strlen(const char *s) {
    size_t n = 0;
    while (s[n]) n++;
    return n;
}

int strncmp(const char *a, const char *b, size_t n) {
    for (; n && *a && *a == *b; n--) a++, b++;
    return n ? (unsigned char)*a - (unsigned char)*b : 0;
}

int strcmp(const char *a, const char *b) { return strncmp(a, b, SIZE_MAX); }
char *strcpy(char *dst, const char *src) { return memcpy(dst, src, strlen(src) + 1); }
char *strchr(const char *s, int c) { return memchr(s, c, strlen(s) + 1); }

/* LLVM rewrites some calls to the functions above into these. */
int bcmp(const void *a, const void *b, size_t n) { return memcmp(a, b, n); }
char *stpcpy(char *dst, const char *src) { return strcpy(dst, src) + strlen(src); }
