// SPDX-License-Identifier: MIT
#pragma once

#include <type_traits>
#include <utility>

namespace gpurt {

// Refers to a callable that outlives it. Unlike std::function, it never allocates.
template <class Signature>
class FunctionRef;

template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable)
      : object_(&callable), invoke_([](const void* object, Args... args) -> Result {
          return (*static_cast<const Callable*>(object))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return invoke_(object_, std::forward<Args>(args)...); }

 private:
  const void* object_;
  Result (*invoke_)(const void*, Args...);
};

}  // namespace gpurt
