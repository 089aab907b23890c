// Accesses at a stride that the test chooses.

struct alignas(16) Wide {
  long long low, high;
};

template <class T>
__device__ void load_at_stride(T* output, int stride) {
  __shared__ T table[1024];
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) table[i] = output[threadIdx.x];
  __syncthreads();
  output[threadIdx.x] = table[threadIdx.x * stride];
}

extern "C" __global__ void load_1(char* output, int stride) { load_at_stride(output, stride); }
extern "C" __global__ void load_4(int* output, int stride) { load_at_stride(output, stride); }
extern "C" __global__ void load_8(double* output, int stride) { load_at_stride(output, stride); }
extern "C" __global__ void load_16(Wide* output, int stride) { load_at_stride(output, stride); }

extern "C" __global__ void atomics_at_stride(int stride, int rounds) {
  __shared__ int table[1024];
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) table[i] = 0;
  __syncthreads();
  for (int round = 0; round < rounds; ++round) atomicAdd(&table[threadIdx.x % 32 * stride], 1);
}

extern "C" __global__ void gather_around_a_barrier(const int* values, int* output, int stride) {
  const int before = values[threadIdx.x * stride] + values[(threadIdx.x ^ 1) * stride];
  __syncthreads();
  output[blockIdx.x * blockDim.x + threadIdx.x] = before + values[threadIdx.x * stride];
}
