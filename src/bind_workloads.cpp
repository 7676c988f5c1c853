#include <map>
#include <memory>
#include <string>

#include "bind_solver.h"
#include "bindings.h"
#include "core/bayes/workloads.h"
#include "core/linalg/workloads.h"
#include "core/reliability/workloads.h"
#include "core/search/workloads.h"
#include "cpu/runtime/profile.h"
#include "cuda/runtime/profile.h"

// Tells R what an engine will need on a back end. A `workload` is from workload() in
// R/run_devices.R.
namespace cubreed {
namespace {

DeviceProfile named_profile(const std::string& backend, int threads = 1) {
  return backend == "cuda" ? cuda::profile() : cpu::profile(threads);
}

/// A size that R leaves out keeps its default.
template <class Kind>
std::unique_ptr<Kind> with_sizes(const Input& from,
                                 const std::map<std::string, double Kind::*>& sizes) {
  auto workload = std::make_unique<Kind>();
  for (const auto& [name, member] : sizes) {
    if (!from[name].is_null()) (*workload).*member = from[name].number();
  }
  return workload;
}

std::unique_ptr<Workload> to_product(const Input& from) {
  using W = ProductWorkload;
  auto product = with_sizes<W>(from, {{"rows", &W::rows},
                                      {"columns", &W::columns},
                                      {"depth", &W::depth},
                                      {"products", &W::products},
                                      {"input_bytes", &W::input_bytes},
                                      {"copies", &W::copies}});
  product->symmetric = from["symmetric"].flag();
  product->in_integers = from["in_integers"].flag();
  return product;
}

std::unique_ptr<Workload> to_column_sums(const Input& from) {
  return with_sizes<ColumnSumsWorkload>(from, {{"cells", &ColumnSumsWorkload::cells}});
}

std::unique_ptr<Workload> to_factorisation(const Input& from) {
  return with_sizes<FactorisationWorkload>(from, {{"side", &FactorisationWorkload::side}});
}

std::unique_ptr<Workload> to_decomposition(const Input& from) {
  using W = DecompositionWorkload;
  return with_sizes<W>(from, {{"side", &W::side}, {"components", &W::components}});
}

std::unique_ptr<Workload> to_lanczos(const Input& from) {
  using W = LanczosWorkload;
  return with_sizes<W>(
      from, {{"side", &W::side}, {"components", &W::components}, {"threads", &W::threads}});
}

std::unique_ptr<Workload> to_search(const Input& from) {
  using W = SearchWorkload;
  return with_sizes<W>(from, {{"items", &W::items},
                              {"generations", &W::generations},
                              {"members", &W::members},
                              {"island_members", &W::island_members}});
}

std::unique_ptr<Workload> to_sampler(const Input& from) {
  using W = SamplerWorkload;
  auto sampler = with_sizes<W>(from, {{"individuals", &W::individuals},
                                      {"loci", &W::loci},
                                      {"iterations", &W::iterations},
                                      {"chains", &W::all_chains},
                                      {"call_rate", &W::call_rate},
                                      {"sparsity", &W::sparsity},
                                      {"tasks", &W::tasks},
                                      {"effects", &W::effects},
                                      {"stages", &W::stages},
                                      {"columns", &W::columns},
                                      {"sweeps", &W::sweeps},
                                      {"grams", &W::grams},
                                      {"couplings", &W::couplings},
                                      {"state_bytes", &W::state_bytes},
                                      {"result_bytes", &W::result_bytes}});
  if (!from["genotypes"].is_null()) sampler->shape = genotype_view(from["genotypes"]);
  return sampler;
}

std::unique_ptr<Workload> to_scoring(const Input& from) {
  auto scoring = with_sizes<ScoringWorkload>(from, {{"draws", &ScoringWorkload::draws}});
  scoring->shape = genotype_view(from["genotypes"]);
  return scoring;
}

std::unique_ptr<Workload> to_approximation(const Input& from) {
  using W = reliability::ApproximationWorkload;
  return with_sizes<W>(from, {{"observations", &W::observations},
                              {"effects", &W::effects},
                              {"cells", &W::cells},
                              {"cubes", &W::cubes},
                              {"modes", &W::modes},
                              {"genotyped", &W::genotyped},
                              {"markers", &W::markers},
                              {"columns", &W::columns},
                              {"components", &W::components},
                              {"groups", &W::groups},
                              {"copied_bytes", &W::copied_bytes},
                              {"dense_levels", &W::dense_levels},
                              {"dense_cubes", &W::dense_cubes}});
}

/// The workload of a solver's plan, which R keeps alive, with the bytes of its dense relations and
/// any approximate errors.
struct PlannedWorkload final : Workload {
  const Workload& plan;
  double host_bytes = 0;
  std::unique_ptr<Workload> errors;

  explicit PlannedWorkload(const Workload& planned) : plan(planned) {}
  Library library() const override { return plan.library(); }

  Work work() const override {
    Work total = plan.work();
    if (errors) total += errors->work();
    return total;
  }

  MemoryNeeds memory(const Device& device) const override {
    const MemoryNeeds own = plan.memory(device);
    const MemoryNeeds more = errors ? errors->memory(device) : MemoryNeeds{};
    return {own.device + more.device, own.host + more.host + host_bytes};
  }
};

std::unique_ptr<Workload> to_solver(const Input& from) {
  auto planned = std::make_unique<PlannedWorkload>(*solver_session(from["solver"]).plan);
  if (!from["host_bytes"].is_null()) planned->host_bytes = from["host_bytes"].number();
  if (!from["errors"].is_null()) planned->errors = to_approximation(from["errors"]);
  return planned;
}

std::unique_ptr<Workload> to_workload(SEXP workload) {
  const std::map<std::string, std::unique_ptr<Workload> (*)(const Input&)> readers = {
      {"product", to_product},
      {"column_sums", to_column_sums},
      {"factorisation", to_factorisation},
      {"decomposition", to_decomposition},
      {"lanczos", to_lanczos},
      {"solver", to_solver},
      {"approximation", to_approximation},
      {"search", to_search},
      {"sampler", to_sampler},
      {"scoring", to_scoring}};
  const Input from(workload, "workload");
  const auto reader = readers.find(from["engine"].text());
  from["engine"].require(reader != readers.end(), "is not an engine");
  return reader->second(from);
}

}  // namespace
}  // namespace cubreed

/// The seconds of the `work` and of the device's `start`. It starts no device.
// [[Rcpp::export(rng = false)]]
Rcpp::NumericVector cpp_workload_seconds(SEXP workload, const std::string& backend, int threads) {
  const auto task = cubreed::to_workload(workload);
  const cubreed::DeviceProfile profile = cubreed::named_profile(backend, threads);
  return Rcpp::NumericVector::create(
      Rcpp::Named("work") = task->seconds(profile),
      Rcpp::Named("start") = profile.start_seconds[static_cast<int>(task->library())]);
}

/// The bytes on the `device` and on the `host`, and the `library` to load, which may be "".
// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_workload_memory(SEXP workload, const std::string& backend) {
  const auto task = cubreed::to_workload(workload);
  const cubreed::DeviceProfile profile = cubreed::named_profile(backend);
  const cubreed::MemoryNeeds needs = task->memory({profile, *cubreed::named_backend(backend)});
  return Rcpp::List::create(
      Rcpp::Named("device") = needs.device, Rcpp::Named("host") = needs.host,
      Rcpp::Named("library") = profile.library_names[static_cast<int>(task->library())]);
}

// [[Rcpp::export(rng = false)]]
int cpp_default_islands(const std::string& backend) {
  return cubreed::named_profile(backend).islands;
}
