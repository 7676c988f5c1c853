#include "core/iterative/imputation.h"

#include "core/base/errors.h"
#include "core/base/stopwatch.h"

namespace cubreed::iterative {

Rows placing(const std::vector<int>& places, Index rows) {
  return {rows, [&](const auto& add) {
            for (std::size_t k = 0; k < places.size(); ++k) add(places[k], k, 1);
          }};
}

/// The genotyped and their ancestors, in the order of their levels.
struct Imputation::Lines {
  Lines(const Ancestry& whole, const std::vector<int>& genotyped_levels)
      : place(whole.levels(), -1) {
    for (const int own : genotyped_levels) place[own] = 0;
    for (Index own = whole.levels() - 1; own >= 0; --own) {
      if (place[own] == 0)
        whole.parents.for_each(own, [&](int parent, double) { place[parent] = 0; });
    }
    for (int own = 0; own < whole.levels(); ++own) {
      if (place[own] < 0) continue;
      place[own] = size();
      level.push_back(own);
    }
    for (const int own : genotyped_levels) genotyped.push_back(place[own]);
  }

  int size() const { return static_cast<int>(level.size()); }

  Ancestry own_ancestry(const Ancestry& whole) const {
    std::vector<double> squares;
    squares.reserve(size());
    for (const int own : level) squares.push_back(whole.squares[own]);
    const auto links = [&](const auto& add) {
      for (int k = 0; k < size(); ++k) {
        whole.parents.for_each(level[k], [&](int parent, double x) { add(k, place[parent], x); });
      }
    };
    return {std::move(squares), Rows(size(), links)};
  }

  Ancestry others_ancestry(const Ancestry& whole) const {
    std::vector<double> squares = whole.squares;
    for (const int own : level) squares[own] = 1;
    const auto links = [&](const auto& add) {
      for (Index own = 0; own < whole.levels(); ++own) {
        if (place[own] >= 0) continue;
        whole.parents.for_each(own, [&](int parent, double x) { add(own, parent, x); });
      }
    };
    return {std::move(squares), Rows(whole.levels(), links)};
  }

  std::vector<int> place;  // Of each level among these, or -1.
  std::vector<int> level;
  std::vector<int> genotyped;  // Their places.
};

Imputation::Imputation(Device& device, const Ancestry& ancestry, const std::vector<int>& genotyped)
    : Imputation(device, ancestry, Lines(ancestry, genotyped)) {}

Imputation::Imputation(Device& device, const Ancestry& ancestry, const Lines& lines)
    : device_(device),
      lines_(device, lines.own_ancestry(ancestry)),
      others_(device, lines.others_ancestry(ancestry)),
      genotyped_to_lines_(device, placing(lines.genotyped, lines.size())),
      lines_to_genotyped_(device, placing(lines.genotyped, lines.size())
                                      .transposed(static_cast<Index>(lines.genotyped.size()))),
      lines_to_levels_(device, placing(lines.level, ancestry.levels())),
      levels_to_lines_(device, placing(lines.level, ancestry.levels()).transposed(lines.size())),
      solver_(
          device, [this](Vectors from, Vectors to) { lines_.multiply(from, to, 0); },
          [this](Vectors from, Vectors to) { lines_.solve({pivots_.data()}, from, to); }) {
  pivots_.assign(device.runner(),
                 lines_.pivots(std::vector<double>(lines.size()), 1, lines.genotyped));
  std::vector<double> is_other(ancestry.levels(), 1);
  for (const int level : lines.level) is_other[level] = 0;
  is_other_.assign(device.runner(), is_other);
}

// The preconditioner holds the genotyped still, so their rows of the residual play no part. They
// are kept up to date all the same, and end as those of the right-hand side less A^gn x_n.
void Imputation::solve(Vectors residual, Vectors solution) {
  constexpr int kMostIterations = 5000;
  device_.runner().wait();
  const Stopwatch stopwatch;
  int iterations = 0;
  solver_.improve(solution, residual, {}, device_.accuracy, [&](double) {
    if (++iterations < kMostIterations) return true;
    throw NumericalError("The regression of ancestors on the genotyped did not converge.");
  });
  device_.seconds.imputation += stopwatch.seconds();
}

void Imputation::spread(Vectors by_genotyped, Vectors by_level) {
  const Vectors solution = device_.vectors(solution_, lines_.levels(), by_level.width);
  genotyped_to_lines_.multiply(by_genotyped, solution);
  complete(solution, by_level);
}

void Imputation::regress(Vectors from, Vectors to) {
  const Vectors solution = device_.vectors(solution_, lines_.levels(), from.width);
  levels_to_lines_.multiply(from, solution);
  complete(solution, to);
}

void Imputation::complete(Vectors solution, Vectors by_level) {
  const Vectors residual = device_.like(residual_, solution);
  lines_.multiply(solution, residual, 0);
  device_.copy(residual, residual, -1);
  solve(residual, solution);
  lines_to_levels_.multiply(solution, by_level);
  others_.pass_down(others_.exact_pivots(), by_level);
}

void Imputation::collect(Vectors by_level, Vectors by_genotyped) {
  const Vectors solution = device_.vectors(solution_, lines_.levels(), by_level.width);
  const Vectors residual = device_.like(residual_, solution);
  const Vectors passed = device_.like(by_level_, by_level);
  others_.pass_up(others_.exact_pivots(), by_level, passed);
  levels_to_lines_.multiply(passed, residual);
  device_.clear(solution);
  solve(residual, solution);
  lines_to_genotyped_.multiply(residual, by_genotyped);
}

void Imputation::relate_errors(Vectors by_level) {
  const Vectors solution = device_.vectors(solution_, lines_.levels(), by_level.width);
  const Vectors residual = device_.like(residual_, solution);
  others_.pass_up(others_.exact_pivots(), by_level, by_level);
  levels_to_lines_.multiply(by_level, residual);
  device_.clear(solution);
  solve(residual, solution);
  device_.run(by_level, AddScaled{by_level, 1, {is_other_.data()}, by_level, 0});
  lines_to_levels_.multiply(solution, by_level, {by_level});
  others_.pass_down(others_.exact_pivots(), by_level);
}

}  // namespace cubreed::iterative
