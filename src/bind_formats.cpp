#include <algorithm>
#include <string>
#include <vector>

#include "bindings.h"
#include "core/stopwatch.h"
#include "formats/genotype_text.h"
#include "formats/plink_bed.h"

using cubreed::Doubles;
using cubreed::Index;
using cubreed::Integers;
using cubreed::Lines;
using Rcpp::as;
using Rcpp::List;
using Rcpp::Named;

namespace {

using Strings = std::vector<std::string>;

/// Reports to R, and checks for an interrupt, ten times a second.
std::function<void(double)> paced(const Rcpp::Function& report) {
  return [report, stopwatch = cubreed::Stopwatch()](double share) mutable {
    if (stopwatch.seconds() < 0.1) return;
    stopwatch.lap();
    Rcpp::checkUserInterrupt();
    report(share);
  };
}

/// What `work(lines)` returns, or else a list of the `problem`, its `line` and any bad `call`.
template <class Work>
List with_lines(const std::string& path, const Rcpp::Function& progress, const Work& work) {
  try {
    Lines lines(cubreed::open_bytes(path, paced(progress)));
    return work(lines);
  } catch (const cubreed::ParseError& error) {
    return List::create(Named("problem") = std::string(error.what()),
                        Named("line") = static_cast<double>(error.line),
                        Named("call") = error.call);
  }
}

cubreed::Wanted to_wanted(SEXP names) {
  if (Rf_isNull(names)) return {};
  const auto listed = as<Strings>(names);
  return {{listed.begin(), listed.end()}};
}

char to_char(SEXP text) { return as<std::string>(text)[0]; }

cubreed::LetterCoding to_letters(const List& from) {
  return {as<int>(from["letters"]),
          to_char(from["ends_at"]),
          as<std::string>(from["missing_letters"]),
          as<Strings>(from["missing"]),
          as<bool>(from["ignores_case"]),
          as<bool>(from["numbered"])};
}

Rcpp::RawVector unset_storage(const cubreed::GenotypeShape& shape) {
  return Rcpp::no_init(static_cast<R_xlen_t>(shape.column_bytes() * shape.markers));
}

List from_text(cubreed::TextGenotypes text) {
  const cubreed::GenotypeShape shape = text.store.shape();
  Rcpp::RawVector codes = unset_storage(shape);
  text.store.move_to(codes.begin());
  const auto of_markers = [&](auto field) {
    Integers values;
    for (const cubreed::Findings& marker : text.findings) values.push_back(marker.*field);
    return values;
  };
  using cubreed::Findings;
  return List::create(
      Named("codes") = codes, Named("codes_per_allele") = shape.codes_per_allele,
      Named("highest") = text.store.highest(),
      Named("rows_seen") = static_cast<double>(text.rows_seen), Named("names") = text.names,
      Named("line") = text.line, Named("labels") = text.labels,
      Named("left_out") = of_markers(&Findings::left_out),
      Named("half_missing") = of_markers(&Findings::half_missing),
      Named("other_ploidy") = of_markers(&Findings::other_ploidy),
      Named("haploid") = of_markers(&Findings::haploid), Named("first_allele") = text.first_allele,
      Named("second_allele") = text.second_allele, Named("summary_lines") = text.summary_lines,
      Named("open_call") = text.open_call ? Strings{*text.open_call} : Strings{});
}

}  // namespace

// The start of each of the first `count` lines that are not blank, and do not begin with "##".
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_head(const std::string& path, int count, int length,
                         const Rcpp::Function& progress) {
  return with_lines(path, progress, [&](Lines& lines) {
    constexpr double kEnoughBytes = 5e7;
    Strings text;
    Doubles number;
    double bytes = 0;
    for (std::string_view line; static_cast<int>(text.size()) < count &&
                                (bytes < kEnoughBytes || text.size() < 12) && lines.next(line);) {
      if (line.substr(0, 2) == "##" || line.find_first_not_of(" \t,;\"") == line.npos) continue;
      text.emplace_back(line.substr(0, length));
      number.push_back(static_cast<double>(lines.number()));
      bytes += static_cast<double>(line.size());
    }
    return List::create(Named("text") = text, Named("number") = number);
  });
}

// Up to `most` cells of each of those lines, which rise, and their `width` without empty last
// cells.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_cells(const std::string& path, const std::vector<double>& numbers,
                          const std::string& separator, int most, const Rcpp::Function& progress) {
  return with_lines(path, progress, [&](Lines& lines) {
    std::vector<Strings> rows;
    Doubles widths;
    for (std::string_view line; rows.size() < numbers.size() && lines.next(line);) {
      if (static_cast<double>(lines.number()) != numbers[rows.size()]) continue;
      const Index width = cubreed::Cells(line, separator[0]).count_rest();
      if (width > cubreed::CodeStore::kMostRows)
        lines.fail("has over 100 million cells, the limit.");
      cubreed::Cells cells(line, separator[0]);
      Strings& row = rows.emplace_back();
      for (std::string_view cell;
           static_cast<Index>(row.size()) < std::min<Index>(most, width) && cells.next(cell);) {
        row.push_back(cubreed::cell_text(cell));
      }
      widths.push_back(static_cast<double>(width));
    }
    return List::create(Named("cells") = rows, Named("width") = widths);
  });
}

// `from` is made by read_rows() in R/genotype_rows.R.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_rows(const std::string& path, const Rcpp::List& from,
                         const Rcpp::Function& progress) {
  const auto integer = [&](const char* name) { return as<int>(from[name]); };
  const cubreed::RowLayout layout{integer("first_line"),
                                  to_char(from["separator"]),
                                  as<bool>(from["markers_in_rows"]),
                                  integer("leading"),
                                  as<Integers>(from["wanted_calls"]),
                                  static_cast<cubreed::CallForm>(integer("form")),
                                  integer("ploidy"),
                                  {as<double>(from["offset"]), as<double>(from["slope"]),
                                   as<Doubles>(from["table"]), as<Strings>(from["missing"])},
                                  to_letters(from),
                                  as<Integers>(from["name_cells"]),
                                  as<std::string>(from["joint"]),
                                  integer("chromosome_cell"),
                                  integer("alleles_cell"),
                                  as<Integers>(from["label_cells"]),
                                  to_wanted(from["names"]),
                                  to_wanted(from["chromosomes"]),
                                  as<Strings>(from["summaries"]),
                                  as<double>(from["most_bytes"])};
  return with_lines(path, progress,
                    [&](Lines& lines) { return from_text(read_rows(lines, layout)); });
}

// `from` is made by read_illumina_long() in R/format_illumina.R.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_long(const std::string& path, const Rcpp::List& from,
                         const Rcpp::Function& progress) {
  const auto cell = as<Integers>(from["positions"]);
  const cubreed::LongLayout layout{as<int>(from["first_line"]),
                                   to_char(from["separator"]),
                                   as<int>(from["cells"]),
                                   cell[0],
                                   cell[1],
                                   {cell[2], cell[3]},
                                   to_letters(from),
                                   to_wanted(from["individuals"]),
                                   to_wanted(from["markers"]),
                                   as<double>(from["most_bytes"])};
  return with_lines(path, progress,
                    [&](Lines& lines) { return from_text(read_long(lines, layout)); });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_bed(const std::string& path, int individuals, const std::vector<int>& rows,
                        const std::vector<int>& markers, const Rcpp::Function& progress) {
  Rcpp::RawVector packed =
      unset_storage({static_cast<Index>(rows.size()), static_cast<Index>(markers.size())});
  const cubreed::BedEdge edge =
      cubreed::read_bed(path, individuals, {rows, markers, {}}, paced(progress), packed.begin());
  return List::create(Named("codes") = packed, Named("calls_in_padding") = edge.calls_in_padding,
                      Named("last_is_padding") = edge.last_is_padding);
}

// [[Rcpp::export(rng = false)]]
void cpp_write_bed(const Rcpp::List& genotypes, const std::string& path) {
  cubreed::write_bed(path, cubreed::genotype_view(genotypes));
}
