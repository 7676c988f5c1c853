#include <algorithm>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "bindings.h"
#include "core/base/stopwatch.h"
#include "formats/genotype_text.h"
#include "formats/number_rows.h"
#include "formats/pgen_reader.h"
#include "formats/plink_bed.h"

using cubreed::Doubles;
using cubreed::Index;
using cubreed::Input;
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
                        Named("line") = static_cast<double>(error.line), Named("call") = error.call,
                        Named("row") = error.row,
                        Named("column") = static_cast<double>(error.column));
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
          as<bool>(from["numbered"]),
          to_char(from["between"]),
          as<bool>(from["has_long_homozygotes"])};
}

Rcpp::RawVector unset_storage(const cubreed::GenotypeShape& shape) {
  return Rcpp::no_init(static_cast<R_xlen_t>(shape.column_bytes() * shape.markers));
}

Rcpp::RawVector take_codes(cubreed::CodeStore& store) {
  Rcpp::RawVector codes = unset_storage(store.shape());
  store.move_to(codes.begin());
  return codes;
}

List from_text(cubreed::TextGenotypes text) {
  const cubreed::GenotypeShape shape = text.store.shape();
  const Rcpp::RawVector codes = take_codes(text.store);
  Rcpp::RObject phase;
  if (text.phase) phase = take_codes(*text.phase);
  const auto of_markers = [&](auto field) {
    Integers values;
    for (const cubreed::Findings& marker : text.findings) values.push_back(marker.*field);
    return values;
  };
  using cubreed::Findings;
  List result = List::create(
      Named("codes") = codes, Named("codes_per_allele") = shape.codes_per_allele,
      Named("phase") = phase, Named("highest") = text.store.highest(),
      Named("rows_seen") = static_cast<double>(text.rows_seen), Named("names") = text.names,
      Named("line") = text.line, Named("labels") = text.labels,
      Named("left_out") = of_markers(&Findings::left_out),
      Named("half_missing") = of_markers(&Findings::half_missing),
      Named("other_ploidy") = of_markers(&Findings::other_ploidy),
      Named("partial") = of_markers(&Findings::partial),
      Named("absent") = of_markers(&Findings::absent),
      Named("conflicting") = of_markers(&Findings::conflicting),
      Named("haploid") = of_markers(&Findings::haploid), Named("first_allele") = text.first_allele,
      Named("second_allele") = text.second_allele, Named("summary_lines") = text.summary_lines,
      Named("open_call") = text.open_call ? Strings{*text.open_call} : Strings{});
  // List::create() takes at most 20 fields.
  result["commented_lines"] = text.commented_lines;
  result["has_scaled_haploids"] = text.has_scaled_haploids;
  return result;
}

/// What `work(file, records)` returns, or else a list of the `problem`.
template <class Work>
List with_pgen(const Input& pgen, const Work& work) {
  std::ifstream file(pgen["path"].text(), std::ios::binary | std::ios::ate);
  std::ifstream header(pgen["header"].text(), std::ios::binary);
  try {
    return work(file, cubreed::read_pgen_index(header, pgen["individuals"].integer(1),
                                               pgen["markers"].integer(1), file.tellg()));
  } catch (const cubreed::PgenError& error) {
    return List::create(Named("problem") = std::string(error.what()));
  }
}

/// Some of the `count` individuals or markers of a file, in its order.
Integers to_rising(const Input& indices, Index count) {
  Integers values = indices.filled().indices(count);
  indices.require(
      std::adjacent_find(values.begin(), values.end(), std::greater_equal<>()) == values.end(),
      "is not in rising order");
  return values;
}

}  // namespace

// The start of each of the first `count` lines from `first` on that are not blank, and do not begin
// with "##".
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_head(const std::string& path, double first, int count, int length,
                         const Rcpp::Function& progress) {
  return with_lines(path, progress, [&](Lines& lines) {
    constexpr double kEnoughBytes = 5e7;
    Strings text;
    Doubles number;
    double bytes = 0;
    for (std::string_view line; static_cast<int>(text.size()) < count &&
                                (bytes < kEnoughBytes || text.size() < 12) && lines.next(line);) {
      if (static_cast<double>(lines.number()) < first) continue;
      if (line.substr(0, 2) == "##" || line.find_first_not_of(" \t,;\"") == line.npos) continue;
      text.emplace_back(line.substr(0, length));
      number.push_back(static_cast<double>(lines.number()));
      bytes += static_cast<double>(line.size());
    }
    return List::create(Named("text") = text, Named("number") = number);
  });
}

// The bytes of a file that may be gzipped, or NULL if it is damaged. It stops soon after `most`.
// [[Rcpp::export(rng = false)]]
SEXP cpp_read_bytes(const std::string& path, double most) {
  const cubreed::ByteSource read =
      cubreed::open_bytes(path, [](double) { Rcpp::checkUserInterrupt(); });
  std::vector<char> chunk(std::size_t{1} << 20);
  std::string bytes;
  while (static_cast<double>(bytes.size()) <= most) {
    const Index count = read(chunk.data(), static_cast<Index>(chunk.size()));
    if (count < 0) return R_NilValue;
    if (count == 0) break;
    bytes.append(chunk.data(), count);
  }
  return Rcpp::RawVector(bytes.begin(), bytes.end());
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

// One of PLINK's tables, whose cells are between spaces or tabs: its first `most` `columns`, and
// each row's `width` and `line`.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_columns(const std::string& path, int most, bool has_comments,
                            const Rcpp::Function& progress) {
  return with_lines(path, progress, [&](Lines& lines) {
    std::vector<Strings> columns(most);
    Doubles widths;
    Doubles numbers;
    for (std::string_view line; lines.next(line);) {
      if (cubreed::is_blank(line, ' ') || (has_comments && cubreed::is_comment(line))) continue;
      cubreed::Cells cells(line, ' ');
      Index width = 0;
      for (Strings& column : columns) {
        std::string_view cell;
        width += cells.next(cell);
        column.emplace_back(cell);
      }
      widths.push_back(static_cast<double>(width + cells.count_rest()));
      numbers.push_back(static_cast<double>(lines.number()));
    }
    return List::create(Named("columns") = columns, Named("width") = widths,
                        Named("line") = numbers);
  });
}

// `from` is made by read_number_rows() in R/io_grm_text.R.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_numbers(const std::string& path, const Rcpp::List& from,
                            const Rcpp::Function& progress) {
  const Input layout(from, "layout");
  const Integers labels = layout["labels"].sized(2).integers(0);
  const cubreed::NumberLayout numbers{layout["first_line"].integer(1),
                                      to_char(from["separator"]),
                                      layout["leading"].integer(0),
                                      labels[0],
                                      labels[1],
                                      layout["numbers"].integer(0),
                                      layout["growth"].integer(0),
                                      layout["most_bytes"].number()};
  return with_lines(path, progress, [&](Lines& lines) {
    const cubreed::NumberRows rows = read_number_rows(lines, numbers);
    return List::create(Named("rows") = static_cast<double>(rows.rows),
                        Named("numbers") = rows.numbers, Named("labels") = rows.labels,
                        Named("names") = rows.names);
  });
}

// `from` is made by read_rows() in R/io_genotype_rows.R.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_rows(const std::string& path, const Rcpp::List& from,
                         const Rcpp::Function& progress) {
  constexpr auto kLastForm = static_cast<int>(cubreed::CallForm::kVcfDosages);
  const Input given(from, "layout");
  const cubreed::RowLayout layout{
      given["first_line"].integer(0),
      to_char(from["separator"]),
      as<bool>(from["markers_in_rows"]),
      given["leading"].integer(0),
      as<Integers>(from["wanted_calls"]),
      static_cast<cubreed::CallForm>(given["form"].integer(0, kLastForm)),
      cubreed::to_ploidy(given["ploidy"]),
      {as<double>(from["offset"]), as<double>(from["slope"]), as<Doubles>(from["table"]),
       as<Strings>(from["missing"]), as<double>(from["slack"]), as<Strings>(from["words"])},
      to_letters(from),
      as<Integers>(from["name_cells"]),
      as<std::string>(from["joint"]),
      given["chromosome_cell"].integer(-1),
      given["alleles_cell"].integer(-1),
      as<Integers>(from["label_cells"]),
      to_wanted(from["names"]),
      to_wanted(from["chromosomes"]),
      as<Strings>(from["summaries"]),
      as<double>(from["most_bytes"]),
      as<bool>(from["has_comments"]),
      as<bool>(from["keeps_phase"]),
      as<bool>(from["are_haploids_scaled"])};
  return with_lines(path, progress,
                    [&](Lines& lines) { return from_text(read_rows(lines, layout)); });
}

// `from` is made by read_long() in R/io_genotype_rows.R.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_long(const std::string& path, const Rcpp::List& from,
                         const Rcpp::Function& progress) {
  const auto cell = Input(from, "layout")["positions"].sized(4).indices(as<int>(from["cells"]));
  const cubreed::LongLayout layout{as<int>(from["first_line"]),
                                   to_char(from["separator"]),
                                   as<int>(from["cells"]),
                                   cell[0],
                                   cell[1],
                                   {cell[2], cell[3]},
                                   to_letters(from),
                                   to_wanted(from["individuals"]),
                                   to_wanted(from["markers"]),
                                   as<double>(from["most_bytes"]),
                                   as<bool>(from["is_sparse"]),
                                   as<Strings>(from["controls"])};
  return with_lines(path, progress,
                    [&](Lines& lines) { return from_text(read_long(lines, layout)); });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_bed(const std::string& path, int individuals, SEXP rows, SEXP markers,
                        const Rcpp::Function& progress) {
  const cubreed::Selection selection{
      to_rising({rows, "rows"}, individuals), to_rising({markers, "markers"}, INT_MAX), {}};
  Rcpp::RawVector packed = unset_storage({Rf_xlength(rows), Rf_xlength(markers)});
  const cubreed::BedEdge edge =
      cubreed::read_bed(path, individuals, selection, paced(progress), packed.begin());
  return List::create(Named("codes") = packed, Named("calls_in_padding") = edge.calls_in_padding,
                      Named("last_is_padding") = edge.last_is_padding);
}

// `pgen` is made by read_pgen() in R/io_format_pgen.R. The result says which markers have dosages.
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_survey_pgen(const Rcpp::List& pgen) {
  return with_pgen(
      {pgen, "pgen"}, [](std::istream&, const std::vector<cubreed::PgenRecord>& records) {
        std::vector<bool> has_dosages(records.size());
        std::transform(records.begin(), records.end(), has_dosages.begin(),
                       [](const cubreed::PgenRecord& record) { return record.dosage_form() != 0; });
        return List::create(Named("has_dosages") = has_dosages);
      });
}

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_read_pgen(const Rcpp::List& pgen, SEXP rows, SEXP markers, bool as_dosages,
                         bool keeps_phase, const Rcpp::Function& progress) {
  const Input from(pgen, "pgen");
  const int individuals = from["individuals"].integer(1);
  const cubreed::Selection selection{to_rising({rows, "rows"}, individuals),
                                     to_rising({markers, "markers"}, from["markers"].integer(1)),
                                     {}};
  const cubreed::GenotypeShape shape{Rf_xlength(rows), Rf_xlength(markers),
                                     as_dosages ? cubreed::code_unit(2) : 1};
  Rcpp::RawVector codes = unset_storage(shape);
  Rcpp::RObject phase;
  if (keeps_phase) phase = unset_storage({shape.individuals, shape.markers});
  return with_pgen(from, [&](std::istream& file, const std::vector<cubreed::PgenRecord>& records) {
    cubreed::read_pgen(file, records, individuals, selection, paced(progress),
                       {codes.begin(), as_dosages, keeps_phase ? RAW(phase) : nullptr});
    return List::create(Named("codes") = codes, Named("codes_per_allele") = shape.codes_per_allele,
                        Named("phase") = phase);
  });
}

// [[Rcpp::export(rng = false)]]
void cpp_write_bed(const Rcpp::List& genotypes, const std::string& path) {
  cubreed::write_bed(path, cubreed::genotype_view(genotypes));
}
