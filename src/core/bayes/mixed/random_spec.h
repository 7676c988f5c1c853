#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/bayes/mixed/ancestry.h"
#include "core/bayes/mixed/observations.h"
#include "core/bayes/terms/marker_state.h"

// A random term of a mixed model, on the host. R makes it in R/bayes_mixed_terms.R.
//
// It has an effect for each of K columns at each level, and cells of a design that say what those
// add to each observation. The effects are a sum of independent *parts*, each of which has a share
// of the covariance matrix V among the columns: one of markers, and any that are normal with the
// relation of a pedigree or of a dense matrix. Arrays have one column after another.
namespace cubreed {

/// Cells that are sorted by their `row`.
struct DesignCells {
  std::vector<int> row;
  std::vector<int> column;
  std::vector<int> level;
  std::vector<double> value;

  int size() const { return static_cast<int>(row.size()); }

  template <class Input>
  static DesignCells read(const Input& from, Index rows, int columns, Index levels) {
    const Index count = from["row"].filled().size();
    DesignCells cells{from["row"].indices(rows), from["column"].sized(count).indices(columns),
                      from["level"].sized(count).indices(levels),
                      from["value"].sized(count).finite()};
    from.require(std::is_sorted(cells.row.begin(), cells.row.end()), "is not in order");
    return cells;
  }
};

/// The relation F F' of a dense matrix, where F'WF is diagonal. The levels are `copies` of its
/// rows.
struct DenseRelation {
  Index rows = 0;
  int copies = 0;
  std::vector<double> loadings;     // F, column-major.
  std::vector<double> eigenvalues;  // The diagonal of F'WF.
  std::vector<double> weight;       // W. It is positive for every row that has observations.

  Index rank() const { return static_cast<Index>(eigenvalues.size()); }

  template <class Input>
  static DenseRelation read(const Input& from, Index levels) {
    if (from.is_null()) return {};
    const Index rows = from["weight"].filled().size();
    from.require(levels % rows == 0, "does not fit the levels");
    return {rows, static_cast<int>(levels / rows),
            from["loadings"].sized(rows * from["eigenvalues"].size()).finite(),
            from["eigenvalues"].filled().positive(), from["weight"].finite()};
  }
};

/// A direction of one column's effects in the first normal part: see TraitEffectsTerm.
struct ShiftSpec {
  int column;
  int number;                     // Among the model's shifts.
  Index first;                    // The first observation of its trait.
  std::vector<double> direction;  // By level.
  /// The relation's inverse times that. For a dense relation, it is the direction over F instead.
  std::vector<double> dual;
  std::vector<double> leftover;  // By observation: what the fixed effects leave of its change.
};

struct MarkerPartSpec {
  MarkerTerm loci;      // In one set.
  double per_variance;  // The average variance of an effect, for a variance of 1 in V.
  int first_stored;
  bool estimates_pleiotropy;
  std::vector<double> pleiotropy;  // By column, if it is given.
  std::vector<double> centre;      // By column and locus: what the sweep centres the counts on.
  std::vector<int> centre_shift;   // By column: the shift that makes up for that, or -1.
  /// Their rows are the records' columns, and their values include the roots of the weights.
  DesignCells cells;
  /// By column, its place among the residual's blocks and columns. It is empty unless the sweep
  /// takes the residuals' correlations, and so the complete records.
  std::vector<int> residual_place;
  std::vector<int> trait;      // By column.
  std::vector<double> weight;  // By column and level: what the cells give it.
  // In single-step.
  ImputationSpec imputation;
  std::vector<double> unit;  // By level: E times ones.

  bool is_imputed() const { return !imputation.genotyped.empty(); }

  template <class Input>
  void read(const Input& from, const Model& model, int columns, Index levels) {
    const auto& residuals = model.only<ResidualsTerm>();
    loci.read(from, model);
    from["sets"].sized(1);
    per_variance = from["per_variance"].sized(1).positive()[0];
    first_stored = from["first_stored"].integer(0, 1 << 16);
    estimates_pleiotropy = from["estimates_pleiotropy"].flag() && columns > 1;
    pleiotropy = from["pleiotropy"].sized_or_empty(columns).positive();
    centre = from["centre"].sized(columns * loci.loci()).finite();
    centre_shift = from["centre_shift"].sized(columns).integers(-1, residuals.shifts - 1);
    cells =
        DesignCells::read(from["cells"], residuals.records() * residuals.width, columns, levels);
    residual_place = from["residual_place"].sized_or_empty(columns).indices(residuals.trait.size());
    trait = from["trait"].sized(columns).indices(residuals.traits);
    weight = from["weight"].sized(columns * levels).finite();
    imputation = ImputationSpec::read(from["imputation"], levels);
    unit = from["unit"].sized(is_imputed() ? levels : 0).finite();
  }
};

struct RandomColumnsTerm : Term {
  static constexpr const char* kKind = "random_columns";

  struct Part {
    double share;
    std::vector<int> held;  // The levels whose effects are zero, as the genotyped's errors are.
  };

  CovarianceSpec prior;
  Index levels = 0;
  std::vector<int> role;  // By column. In an observation, the columns of one role have one level.
  DesignCells cells;      // Their rows are the observations.
  LevelPedigree pedigree;
  DenseRelation dense;
  std::vector<Part> parts;  // The normal ones.
  std::vector<ShiftSpec> shifts;
  std::optional<MarkerPartSpec> markers;
  std::string total;  // The name of the sum of terms that its effects are added to.
  bool is_first = true;

  int columns() const { return prior.settings.size; }
  Index coordinates() const { return dense.rows > 0 ? dense.copies * dense.rank() : levels; }

  template <class Input>
  void read(const Input& from, const Model& model) {
    from.require(model.has_one<ResidualsTerm>(), "comes too early");
    prior = CovarianceSpec::read(from["prior"]);
    levels = from["levels"].integer(1);
    role = from["role"].sized(columns()).indices(columns());
    cells = DesignCells::read(from["cells"], model.records(), columns(), levels);
    pedigree = LevelPedigree::read(from["pedigree"], levels);
    dense = DenseRelation::read(from["dense"], levels);
    for (const Input& part : from["parts"].elements()) {
      parts.push_back({part["share"].sized(1).positive()[0], part["held"].indices(levels)});
    }
    for (const Input& shift : from["shifts"].elements()) read_shift(shift, model);
    if (!from["markers"].is_null())
      markers.emplace().read(from["markers"], model, columns(), levels);
    const bool has_pedigree = pedigree.levels() > 0;
    from.require(parts.empty() ? markers && shifts.empty() : has_pedigree != (dense.rows > 0),
                 "has no one relation");
    from.require(parts.size() <= 2 && (has_pedigree || !markers || !markers->is_imputed()),
                 "has the wrong parts");
    read_total(from, model);
  }

  /// What the sweep of its markers takes, for a panel that has this many slots with records.
  SweptColumns swept_columns(Index swept) const {
    SweptColumns result{&markers->loci, {}, {}, {}, markers->first_stored};
    for (int k = 0; k < columns(); ++k) {
      const auto first = markers->centre.begin() + k * markers->loci.loci();
      const auto by_level = markers->weight.begin() + k * levels;
      result.mean.emplace_back(first, first + markers->loci.loci());
      std::vector<double>& weight = result.weight.emplace_back(swept);
      Coupling& coupling = result.coupling.emplace_back();
      if (markers->is_imputed()) {
        coupling = {&pedigree, &markers->imputation, {by_level, by_level + levels}};
      } else {
        std::copy_n(by_level, std::min(levels, swept), weight.begin());
      }
    }
    return result;
  }

 private:
  template <class Input>
  void read_shift(const Input& from, const Model& model) {
    const Index length = from["leftover"].filled().size();
    shifts.push_back({from["column"].integer(0, columns() - 1),
                      from["number"].integer(0, model.only<ResidualsTerm>().shifts - 1),
                      from["first"].integer(0, model.records() - length),
                      from["direction"].sized(levels).finite(),
                      from["dual"].sized(coordinates()).finite(), from["leftover"].finite()});
  }

  template <class Input>
  void read_total(const Input& from, const Model& model) {
    total = from["total"].text();
    for (const RandomColumnsTerm* other : model.all<RandomColumnsTerm>()) {
      if (other->total != total) continue;
      from.require(other->columns() == columns() && other->levels == levels,
                   "is unlike the term that it is added to");
      is_first = false;
    }
  }
};

}  // namespace cubreed
