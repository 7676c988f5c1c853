#include <cstdint>

#include "bindings.h"

// Work on millions of IDs that R could do only by making a new string of each.
using cubreed::Index;

/// A hash of each ID's ASCII letters, in either case, and of its digits from 1 to 9. IDs that
/// differ only in anything else have the same one.
// [[Rcpp::export(rng = false)]]
Rcpp::IntegerVector cpp_id_fingerprints(SEXP ids) {
  const cubreed::Input given(ids, "ids");
  given.require(TYPEOF(ids) == STRSXP, "is not text");
  Rcpp::IntegerVector fingerprints(given.size());
  for (Index i = 0; i < given.size(); ++i) {
    std::uint32_t hash = 2166136261U;  // FNV-1a.
    for (const char* at = CHAR(STRING_ELT(ids, i)); *at != '\0'; ++at) {
      const int letter = *at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at;
      if ((letter >= 'a' && letter <= 'z') || (letter >= '1' && letter <= '9'))
        hash = (hash ^ static_cast<std::uint32_t>(letter)) * 16777619U;
    }
    fingerprints[i] = static_cast<int>(hash >> 1U);
  }
  return fingerprints;
}
