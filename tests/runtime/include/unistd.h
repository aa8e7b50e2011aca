#pragma once
#include <stddef.h>

typedef long off_t;

long write(int file, const void *bytes, size_t size);
__attribute__((noreturn)) void _exit(int status);
