#pragma once

#include <algorithm>
#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include "core/base/steps.h"
#include "core/base/type_list.h"
#include "core/bayes/chain.h"

namespace cubreed {

/// The terms of one kind: `most` places for each chain, of which the last may be empty.
template <class Kind>
struct TermArray {
  const Kind* terms = nullptr;
  int most = 0;

  CUBREED_SHARED const Kind& at(int chain, int which) const {
    return terms[Index{chain} * most + which];
  }

  template <class Job>
  CUBREED_SHARED void for_each_of_kind(int chain, const Job& job) const {
    for (int which = 0; which < most; ++which) {
      if (at(chain, which).is_present) job(at(chain, which));
    }
  }
};

/// All the chains of a batch, and their terms. Kernels take it by value.
template <class List>
struct TermTable;

template <class... Kinds>
struct TermTable<TypeList<Kinds...>> : TermArray<Kinds>... {
  const Chain* chains = nullptr;

  template <class Kind>
  CUBREED_SHARED const TermArray<Kind>& of_kind() const {
    return *this;
  }

  /// Calls `job(term)` for each of a chain's terms, in the order of the kinds.
  template <class Job>
  CUBREED_SHARED void for_each(int chain, const Job& job) const {
    (of_kind<Kinds>().for_each_of_kind(chain, job), ...);
  }
};

/// Gathers a TermTable on the host, and holds it there in two forms.
template <class List>
class TermStore;

template <class... Kinds>
class TermStore<TypeList<Kinds...>> {
 public:
  using Table = TermTable<TypeList<Kinds...>>;

  template <class Kind>
  void add(int chain, Kind term) {
    auto& by_chain = std::get<Gathered<Kind>>(gathered_).by_chain;
    by_chain.resize(std::max<std::size_t>(by_chain.size(), chain + 1));
    term.is_present = true;
    by_chain[chain].push_back(term);
  }

  /// Once all terms have been added.
  template <class Executor>
  void upload(Executor& executor, std::vector<Chain> chains) {
    chains_ = std::move(chains);
    on_host_.chains = chains_.data();
    on_device_.chains = executor.upload(chains_);
    (upload_kind<Kinds>(executor), ...);
  }

  /// For the steps.
  const Table& on_device() const { return on_device_; }
  /// For the host to read sizes from. The arrays that its terms point to are still the back end's.
  const Table& on_host() const { return on_host_; }

 private:
  template <class Kind>
  struct Gathered {
    std::vector<std::vector<Kind>> by_chain;
    std::vector<Kind> flat;
  };

  template <class Kind, class Executor>
  void upload_kind(Executor& executor) {
    auto& [by_chain, flat] = std::get<Gathered<Kind>>(gathered_);
    std::size_t most = 0;
    for (const std::vector<Kind>& terms : by_chain) most = std::max(most, terms.size());
    if (most == 0) return;
    flat.resize(chains_.size() * most);
    for (std::size_t chain = 0; chain < by_chain.size(); ++chain) {
      std::copy(by_chain[chain].begin(), by_chain[chain].end(), &flat[chain * most]);
    }
    static_cast<TermArray<Kind>&>(on_host_) = {flat.data(), static_cast<int>(most)};
    static_cast<TermArray<Kind>&>(on_device_) = {executor.upload(flat), static_cast<int>(most)};
  }

  std::tuple<Gathered<Kinds>...> gathered_;
  std::vector<Chain> chains_;
  Table on_host_;
  Table on_device_;
};

}  // namespace cubreed
