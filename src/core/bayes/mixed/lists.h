#pragma once

#include <algorithm>
#include <vector>

#include "core/bayes/term_steps.h"
#include "core/fixed/compressed.h"

// Sums over lists whose lengths differ widely, such as each animal's offspring. A short list is
// added up by the thread that uses its total, and a long one by many threads beforehand.
//
// A *job* says what is summed. It has kValues totals for each list, and may be run in several
// *lanes*, such as one for each trait:
//   lists(term)                                gives the Lists;
//   add(chain, term, lane, cell, total)        adds one cell of a list to the totals;
//   finish(chain, term, lane, list, total)     takes a list's totals.
namespace cubreed {

/// Consecutive lists, none of which reads what another's finish() writes.
struct Stage {
  Range lists;
  Range long_lists;  // Among the long ones.
  Index typical_length;
};

struct Lists {
  static constexpr int kLongestShort = 32;

  const int* start;
  const int* member;
  const double* multiple;
  const int* long_place;  // By list: its place among the long ones, or -1.
  const int* long_list;
  double* long_total;
  const Stage* stages;  // On the host.
  int stage_count;

  /// `first` has each stage's first list, and then their number. `width` is the values times the
  /// lanes. The result gives the lists of chain k.
  template <class Memory>
  static auto upload(const fixed::Compressed& lists, const std::vector<int>& first, int width,
                     Memory& memory) {
    std::vector<int> long_place(lists.columns(), -1);
    std::vector<int> long_list;
    std::vector<Stage> stages;
    Index most = 0;
    for (std::size_t k = 0; k + 1 < first.size(); ++k) {
      const auto before = static_cast<Index>(long_list.size());
      Index cells = 0;
      for (int list = first[k]; list < first[k + 1]; ++list) {
        const int length = lists.start[list + 1] - lists.start[list];
        if (length <= kLongestShort) continue;
        long_place[list] = static_cast<int>(long_list.size());
        long_list.push_back(list);
        cells += length;
      }
      const Range own{before, static_cast<Index>(long_list.size())};
      stages.push_back({{first[k], first[k + 1]}, own, cells / larger(own.size(), 1)});
      most = std::max(most, own.size());
    }
    const Lists common{memory.constant(lists.start), memory.constant(lists.row),
                       memory.constant(lists.value), memory.constant(long_place),
                       memory.constant(long_list),   nullptr,
                       memory.on_host(stages),       static_cast<int>(stages.size())};
    return [common, totals = memory.scratch(most * width)](int k) {
      Lists own = common;
      own.long_total = totals[k];
      return own;
    };
  }
};

/// Its segments are by long list, lane and value.
template <class Job>
struct SumLongLists : SumOfFunction {
  Job job;
  Stage stage;
  int lanes;

  template <class Kind>
  CUBREED_SHARED SumShape shape(const Chain&, const Kind&) const {
    return {stage.long_lists.size() * lanes * Job::kValues, stage.typical_length};
  }

  CUBREED_SHARED int list_of(const Lists& lists, Index segment) const {
    return lists.long_list[stage.long_lists.first + segment / (Index{lanes} * Job::kValues)];
  }

  template <class Kind>
  CUBREED_SHARED Index length(const Chain&, const Kind& t, Index segment) const {
    const int* start = job.lists(t).start + list_of(job.lists(t), segment);
    return start[1] - start[0];
  }

  template <class Kind>
  CUBREED_SHARED auto addends(const Chain& c, const Kind& t, Index segment) const {
    const int first = job.lists(t).start[list_of(job.lists(t), segment)];
    const auto lane = static_cast<int>(segment / Job::kValues % lanes);
    const bool is_first_value = segment % Job::kValues == 0;
    return [&c, &t, own = job, first, lane, is_first_value](Index i) {
      static_assert(Job::kValues <= 2);
      double total[Job::kValues] = {};
      own.add(c, t, lane, first + i, total);
      return is_first_value ? total[0] : total[Job::kValues - 1];
    };
  }

  template <class Kind>
  CUBREED_SHARED void finish(const Chain&, const Kind& t, Index segment, double total) const {
    job.lists(t).long_total[segment] = total;
  }
};

template <class Job>
struct FinishLists {
  Job job;
  Stage stage;
  int lanes;

  template <class Kind>
  CUBREED_SHARED Index count(const Chain&, const Kind&) const {
    return stage.lists.size() * lanes;
  }

  template <class Kind>
  CUBREED_SHARED void operator()(const Chain& c, const Kind& t, Index i) const {
    const Lists& lists = job.lists(t);
    const auto lane = lanes == 1 ? 0 : static_cast<int>(i / stage.lists.size());
    const Index list = stage.lists.first + i - lane * stage.lists.size();
    double total[Job::kValues] = {};
    if (lists.long_place[list] < 0) {
      for (int cell = lists.start[list]; cell < lists.start[list + 1]; ++cell) {
        job.add(c, t, lane, cell, total);
      }
    } else {
      const Index at = (lists.long_place[list] - stage.long_lists.first) * lanes + lane;
      for (int v = 0; v < Job::kValues; ++v) total[v] = lists.long_total[at * Job::kValues + v];
    }
    job.finish(c, t, lane, list, total);
  }
};

template <class Runner, class Job>
void sum_lists(Runner& run, const Job& job, int stage, int lanes = 1) {
  const Stage own = job.lists(run.term()).stages[stage];
  run.sum(SumLongLists<Job>{{}, job, own, lanes});
  run.each(FinishLists<Job>{job, own, lanes});
}

}  // namespace cubreed
