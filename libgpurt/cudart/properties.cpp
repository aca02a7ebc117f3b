// SPDX-License-Identifier: MIT
#include "cudart/runtime.h"

namespace gpurt::cudart {

// What is left at zero describes features, such as textures, that this runtime has no calls for.
void api::cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  initialize();
  cudaDeviceProp& p = deref(properties) = {};
  driver::cuDeviceGetName(p.name, sizeof p.name, device);
  driver::cuDeviceGetUuid_v2(&p.uuid, device);
  driver::cuDeviceTotalMem_v2(&p.totalGlobalMem, device);
  const auto get = [device](auto& member, cudaDeviceAttr attribute) {
    int value = 0;
    driver::cuDeviceGetAttribute(&value, convert<CUdevice_attribute>(attribute), device);
    member = value;
  };
  get(p.sharedMemPerBlock, cudaDevAttrMaxSharedMemoryPerBlock);
  get(p.regsPerBlock, cudaDevAttrMaxRegistersPerBlock);
  get(p.warpSize, cudaDevAttrWarpSize);
  get(p.memPitch, cudaDevAttrMaxPitch);
  get(p.maxThreadsPerBlock, cudaDevAttrMaxThreadsPerBlock);
  get(p.maxThreadsDim[0], cudaDevAttrMaxBlockDimX);
  get(p.maxThreadsDim[1], cudaDevAttrMaxBlockDimY);
  get(p.maxThreadsDim[2], cudaDevAttrMaxBlockDimZ);
  get(p.maxGridSize[0], cudaDevAttrMaxGridDimX);
  get(p.maxGridSize[1], cudaDevAttrMaxGridDimY);
  get(p.maxGridSize[2], cudaDevAttrMaxGridDimZ);
  get(p.totalConstMem, cudaDevAttrTotalConstantMemory);
  get(p.major, cudaDevAttrComputeCapabilityMajor);
  get(p.minor, cudaDevAttrComputeCapabilityMinor);
  get(p.textureAlignment, cudaDevAttrTextureAlignment);
  get(p.texturePitchAlignment, cudaDevAttrTexturePitchAlignment);
  get(p.surfaceAlignment, cudaDevAttrSurfaceAlignment);
  get(p.multiProcessorCount, cudaDevAttrMultiProcessorCount);
  get(p.integrated, cudaDevAttrIntegrated);
  get(p.canMapHostMemory, cudaDevAttrCanMapHostMemory);
  get(p.concurrentKernels, cudaDevAttrConcurrentKernels);
  get(p.ECCEnabled, cudaDevAttrEccEnabled);
  get(p.pciBusID, cudaDevAttrPciBusId);
  get(p.pciDeviceID, cudaDevAttrPciDeviceId);
  get(p.pciDomainID, cudaDevAttrPciDomainId);
  get(p.asyncEngineCount, cudaDevAttrAsyncEngineCount);
  get(p.unifiedAddressing, cudaDevAttrUnifiedAddressing);
  get(p.memoryBusWidth, cudaDevAttrGlobalMemoryBusWidth);
  get(p.l2CacheSize, cudaDevAttrL2CacheSize);
  get(p.maxThreadsPerMultiProcessor, cudaDevAttrMaxThreadsPerMultiProcessor);
  get(p.streamPrioritiesSupported, cudaDevAttrStreamPrioritiesSupported);
  get(p.sharedMemPerMultiprocessor, cudaDevAttrMaxSharedMemoryPerMultiprocessor);
  get(p.regsPerMultiprocessor, cudaDevAttrMaxRegistersPerMultiprocessor);
  get(p.managedMemory, cudaDevAttrManagedMemory);
  get(p.hostNativeAtomicSupported, cudaDevAttrHostNativeAtomicSupported);
  get(p.pageableMemoryAccess, cudaDevAttrPageableMemoryAccess);
  get(p.concurrentManagedAccess, cudaDevAttrConcurrentManagedAccess);
  get(p.computePreemptionSupported, cudaDevAttrComputePreemptionSupported);
  get(p.canUseHostPointerForRegisteredMem, cudaDevAttrCanUseHostPointerForRegisteredMem);
  get(p.cooperativeLaunch, cudaDevAttrCooperativeLaunch);
  get(p.sharedMemPerBlockOptin, cudaDevAttrMaxSharedMemoryPerBlockOptin);
  get(p.directManagedMemAccessFromHost, cudaDevAttrDirectManagedMemAccessFromHost);
  get(p.maxBlocksPerMultiProcessor, cudaDevAttrMaxBlocksPerMultiprocessor);
  get(p.reservedSharedMemPerBlock, cudaDevAttrReservedSharedMemoryPerBlock);
  get(p.hostRegisterSupported, cudaDevAttrHostRegisterSupported);
  get(p.hostRegisterReadOnlySupported, cudaDevAttrHostRegisterReadOnlySupported);
  get(p.memoryPoolsSupported, cudaDevAttrMemoryPoolsSupported);
  get(p.memoryPoolSupportedHandleTypes, cudaDevAttrMemoryPoolSupportedHandleTypes);
  get(p.clusterLaunch, cudaDevAttrClusterLaunch);
}

}  // namespace gpurt::cudart
