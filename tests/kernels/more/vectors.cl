// Vectors, bytes and halves, on a grid of three dimensions.
// launch: 8,4,4 by 4,2,2
#include "../kernel.h"

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

CALLED float4 turned(float4 v, short2 by) { return v.yzwx * by.x + by.y; }

KERNEL {
    local uint4 quads[16];
    uint i = (ID(2) * GRID(1) + ID(1)) * GRID(0) + ID(0), lane = (ITEM(2) * 2 + ITEM(1)) * 4 + ITEM(0);
    uint4 v = ((global const uint4 *)in)[i];
    quads[lane] = v * 3 + ((global const uint4 *)in)[n];
    SYNC();
    float4 f = turned(__builtin_convertvector(quads[15 - lane] & 255, float4), as_short2(v.x));
    ((global float4 *)out)[i] = f > 100 ? f : -f;
    uchar4 bytes = as_uchar4(v.y) + ((global const uchar4 *)in)[i + 1].wzyx;
    ((global uchar4 *)out)[1024 + i] = bytes >> (uchar)1;
    ((global char *)out)[8192 + i] = ((global const char *)in)[i * 3] >> 2;
    ((global short *)out)[5000 + i] = ((global const short *)in)[i] / 3 + ((global const uchar *)in)[n] + v[i & 3];
    half h = small(v.z);
    ((global half *)out)[6000 + i] = h * (half)small(v.w);
}
