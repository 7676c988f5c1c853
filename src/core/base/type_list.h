#pragma once

namespace cubreed {

/// Stands for a type where a value must be passed.
template <class T>
struct TypeTag {
  using Type = T;
};

template <class... Types>
struct TypeList {
  /// Calls `job(TypeTag<T>)` for each type, in order.
  template <class Job>
  static void for_each(const Job& job) {
    (job(TypeTag<Types>{}), ...);
  }
};

}  // namespace cubreed
