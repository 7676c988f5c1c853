#include "core/iterative/imputation.h"

#include <algorithm>

#include "core/base/errors.h"
#include "core/base/stopwatch.h"

namespace cubreed::iterative {

/// Tells apart the genotyped, their ancestors without genotypes, and the others.
struct Imputation::Roles {
  enum Role : char { kOther, kAncestor, kGenotyped };

  Roles(const Ancestry& ancestry, const std::vector<int>& genotyped_levels)
      : whole(ancestry), genotyped(genotyped_levels), role(whole.levels()), place(whole.levels()) {
    for (std::size_t k = 0; k < genotyped.size(); ++k) {
      role[genotyped[k]] = kGenotyped;
      place[genotyped[k]] = static_cast<int>(k);
    }
    for (Index own = whole.levels() - 1; own >= 0; --own) {
      if (role[own] == kOther) continue;
      whole.parents.for_each(
          own, [&](int parent, double) { role[parent] = std::max(role[parent], kAncestor); });
    }
    for (int own = 0; own < whole.levels(); ++own) {
      if (role[own] != kAncestor) continue;
      place[own] = static_cast<int>(ancestors.size());
      ancestors.push_back(own);
    }
  }

  Index count(Role of) const {
    return static_cast<Index>((of == kAncestor ? ancestors : genotyped).size());
  }

  /// Calls `visit(place, link)` for each of a level's parents that has the role.
  template <class Visit>
  void for_each_parent(int own, Role of, const Visit& visit) const {
    whole.parents.for_each(own, [&](int parent, double link) {
      if (role[parent] == of) visit(place[parent], link);
    });
  }

  Ancestry others_ancestry() const {
    std::vector<double> squares = large_copy(whole.squares);
    for (const int own : ancestors) squares[own] = 1;
    for (const int own : genotyped) squares[own] = 1;
    const auto links = [&](const auto& add) {
      for (Index own = 0; own < whole.levels(); ++own) {
        if (role[own] != kOther) continue;
        whole.parents.for_each(own, [&](int parent, double x) { add(own, parent, x); });
      }
    };
    return {std::move(squares), Rows(whole.levels(), links)};
  }

  Ancestry ancestors_ancestry() const {
    std::vector<double> squares;
    squares.reserve(ancestors.size());
    for (const int own : ancestors) squares.push_back(whole.squares[own]);
    const auto links = [&](const auto& add) {
      for (const int own : ancestors)
        for_each_parent(own, kAncestor, [&](int parent, double x) { add(place[own], parent, x); });
    };
    return {std::move(squares), Rows(count(kAncestor), links)};
  }

  /// The diagonal of what the genotyped progeny add to A^aa.
  std::vector<double> progeny_information() const {
    std::vector<double> information(ancestors.size());
    for (const int own : genotyped) {
      for_each_parent(own, kAncestor, [&](int parent, double link) {
        information[parent] += square(link) / whole.squares[own];
      });
    }
    return information;
  }

  /// All that they add, which also links each sire with his mates.
  Rows progeny_cells() const {
    const std::vector<double> diagonal = progeny_information();
    const auto cells = [&](const auto& add) {
      for (Index k = 0; k < count(kAncestor); ++k) {
        if (diagonal[k] > 0) add(k, k, diagonal[k]);
      }
      for (const int own : genotyped) {
        for_each_parent(own, kAncestor, [&](int parent, double x) {
          for_each_parent(own, kAncestor, [&](int mate, double y) {
            if (mate != parent) add(parent, mate, x * y / whole.squares[own]);
          });
        });
      }
    };
    return {count(kAncestor), cells};
  }

  /// The block of A's inverse with the rows of one role, and the columns of the other. A link is a
  /// cell of B times its row's diagonal one, so it is itself the cell of a parent and its
  /// offspring.
  Rows cells_between(Role rows, Role columns) const {
    const auto cells = [&](const auto& add) {
      for (int own = 0; own < whole.levels(); ++own) {
        if (role[own] == kOther) continue;
        if (role[own] == rows)
          for_each_parent(own, columns, [&](int parent, double x) { add(place[own], parent, x); });
        for_each_parent(own, rows, [&](int parent, double x) {
          if (role[own] == columns) add(parent, place[own], x);
          for_each_parent(own, columns, [&](int mate, double y) {
            add(parent, mate, x * y / whole.squares[own]);
          });
        });
      }
    };
    return {count(rows), cells};
  }

  const Ancestry& whole;
  const std::vector<int>& genotyped;  // Their levels.
  std::vector<int> ancestors;
  // By level.
  std::vector<Role> role;
  std::vector<int> place;  // Among the genotyped, or among their ancestors.
};

Imputation::Imputation(Device& device, const Ancestry& ancestry, const std::vector<int>& genotyped)
    : Imputation(device, Roles(ancestry, genotyped)) {}

Imputation::Imputation(Device& device, const Roles& roles)
    : device_(device),
      genotyped_(device, roles.genotyped),
      ancestors_(device, roles.ancestors),
      others_(device, roles.others_ancestry()),
      among_ancestors_(device, roles.ancestors_ancestry()),
      through_progeny_(device, roles.progeny_cells()),
      from_genotyped_(device, roles.cells_between(Roles::kAncestor, Roles::kGenotyped)),
      to_genotyped_(device, roles.cells_between(Roles::kGenotyped, Roles::kAncestor)),
      solver_(
          device,
          [this](Vectors from, Vectors to) {
            among_ancestors_.multiply(from, to, 0);
            through_progeny_.multiply(from, to, {to});
          },
          [this](Vectors from, Vectors to) {
            among_ancestors_.solve({pivots_.data()}, from, to);
          }) {
  pivots_.assign(device.runner(), among_ancestors_.pivots(roles.progeny_information(), 1, {}));
}

Vectors Imputation::solve(Vectors right) {
  constexpr int kMostIterations = 5000;
  const Vectors solution = device_.like(solution_, right);
  if (right.rows == 0) return solution;
  device_.runner().wait();
  const Stopwatch stopwatch;
  int iterations = 0;
  device_.clear(solution);
  solver_.improve(solution, right, {}, device_.accuracy, [&](double) {
    if (++iterations < kMostIterations) return true;
    throw NumericalError("The regression of ancestors on the genotyped did not converge.");
  });
  device_.seconds.imputation += stopwatch.seconds();
  return solution;
}

Vectors Imputation::solve_ancestors(Vectors by_level) {
  const Vectors right = device_.vectors(right_, ancestors_.size(), by_level.width);
  ancestors_.take(by_level, right);
  return solve(right);
}

void Imputation::spread(Vectors by_genotyped, Vectors by_level) {
  const Vectors right = device_.vectors(right_, ancestors_.size(), by_level.width);
  from_genotyped_.multiply(by_genotyped, right, {{}, -1});
  device_.clear(by_level);
  genotyped_.put(by_genotyped, by_level);
  ancestors_.put(solve(right), by_level);
  others_.pass_down(others_.exact_pivots(), by_level);
}

void Imputation::regress(Vectors from, Vectors to) {
  const Vectors own = device_.vectors(by_genotyped_, genotyped_.size(), from.width);
  genotyped_.take(from, own);
  spread(own, to);
}

void Imputation::collect(Vectors by_level, Vectors by_genotyped) {
  const Vectors passed = device_.like(by_level_, by_level);
  others_.pass_up(others_.exact_pivots(), by_level, passed);
  genotyped_.take(passed, by_genotyped);
  to_genotyped_.multiply(solve_ancestors(passed), by_genotyped, {by_genotyped, -1});
}

void Imputation::relate_errors(Vectors by_level) {
  const Vectors zeros = device_.vectors(by_genotyped_, genotyped_.size(), by_level.width);
  others_.pass_up(others_.exact_pivots(), by_level, by_level);
  ancestors_.put(solve_ancestors(by_level), by_level);
  device_.clear(zeros);
  genotyped_.put(zeros, by_level);
  others_.pass_down(others_.exact_pivots(), by_level);
}

}  // namespace cubreed::iterative
