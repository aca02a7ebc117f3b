// SPDX-License-Identifier: MIT
//
// A handle is the address of an Object in one table, so a stale or foreign handle is an error.
// Destroying a handle only drops the table's reference: queued work keeps what it still needs.
#pragma once

#include <memory>

#include "drivers/cpu/call.h"

namespace gpurt::cpu {

struct Context;

struct Object {
  Object() = default;
  Object(const Object&) = delete;
  virtual ~Object() = default;

  // The handle is gone, by its own destruction or its context's.
  virtual void on_withdrawn() {}
};

// An object with an `owner` is withdrawn when that context is destroyed.
void publish_object(std::shared_ptr<Object> object, const Context* owner);
void withdraw(const Object* object);
void withdraw_all(const Context& owner);
std::shared_ptr<Object> find_object(const void* handle);

// Each kind of object names its CUDA type as T::Handle.
template <typename T>
typename T::Handle handle_of(const T* object) {
  return reinterpret_cast<typename T::Handle>(
      const_cast<Object*>(static_cast<const Object*>(object)));
}

template <typename T>
typename T::Handle publish(const std::shared_ptr<T>& object, const Context* owner = nullptr) {
  publish_object(object, owner);
  return handle_of(object.get());
}

template <typename T>
std::shared_ptr<T> find(const void* handle) {
  return std::dynamic_pointer_cast<T>(find_object(handle));
}

template <typename T>
std::shared_ptr<T> lookup(const void* handle, CUresult error = CUDA_ERROR_INVALID_HANDLE) {
  auto object = find<T>(handle);
  require(object != nullptr, error);
  return object;
}

// For the identifiers that CUDA promises never to reuse.
uint64_t unique_id();

}  // namespace gpurt::cpu
