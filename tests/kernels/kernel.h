// What the kernels need of a machine: a GPU's own operations, or those of host.c.
//
// Every kernel is named `run`, and takes 16 KiB of zeros for its results, 16 KiB of random words, and the number 37.
// Its first lines give the grid and the size of a group.

#ifdef __AMDGCN__
#define ITEM(d) (d == 0 ? __builtin_amdgcn_workitem_id_x() : d == 1 ? __builtin_amdgcn_workitem_id_y() : __builtin_amdgcn_workitem_id_z())
#define GROUP(d) (d == 0 ? __builtin_amdgcn_workgroup_id_x() : d == 1 ? __builtin_amdgcn_workgroup_id_y() : __builtin_amdgcn_workgroup_id_z())
#define SIZE(d) (d == 0 ? __builtin_amdgcn_workgroup_size_x() : d == 1 ? __builtin_amdgcn_workgroup_size_y() : __builtin_amdgcn_workgroup_size_z())
#define GRID(d) (d == 0 ? __builtin_amdgcn_grid_size_x() : d == 1 ? __builtin_amdgcn_grid_size_y() : __builtin_amdgcn_grid_size_z())
#define SYNC() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#else
uint ITEM(int d), GROUP(int d), SIZE(int d), GRID(int d);
void SYNC(void);
#endif

#define ID(d) (GROUP(d) * SIZE(d) + ITEM(d))
#define KERNEL kernel void run(global uint *restrict out, global const uint *restrict in, uint n)
#define CALLED static __attribute__((noinline))

// The two machines would not fuse the same operations.
#pragma OPENCL FP_CONTRACT OFF

static inline float small(uint word) { return (int)(word & 1023) / 8.0f - 64; }
