#pragma once
#include <stdarg.h>
#include <stddef.h>

typedef struct File FILE;
#define stdout ((FILE *)1)
#define stderr ((FILE *)2)

int putchar(int c);
int puts(const char *s);
int printf(const char *format, ...);
int fprintf(FILE *stream, const char *format, ...);
int vprintf(const char *format, va_list args);
