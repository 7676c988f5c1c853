#include <vector>

#include "bindings.h"

using Rcpp::Named;

// [[Rcpp::export(rng = false)]]
std::vector<std::string> cpp_instruction_sets() { return cubreed::cpu_instruction_sets(); }

// [[Rcpp::export(rng = false)]]
Rcpp::List cpp_cuda_report(int device) {
  const cubreed::CudaReport report = cubreed::cuda_report(device);
  std::vector<std::string> name;
  std::vector<std::string> capability;
  std::vector<double> memory;
  for (const cubreed::CudaDevice& card : report.devices) {
    name.push_back(card.name);
    capability.push_back(card.capability);
    memory.push_back(card.memory);
  }
  return Rcpp::List::create(Named("built") = report.built,
                            Named("runtime") = report.runtime_version,
                            Named("driver") = report.driver_version, Named("name") = name,
                            Named("capability") = capability, Named("memory") = memory,
                            Named("problem") = report.problem);
}

// [[Rcpp::export(rng = false)]]
int cpp_cuda_device_count() { return cubreed::cuda_device_count(); }

// [[Rcpp::export(rng = false)]]
void cpp_cuda_select(int device) { cubreed::cuda_select(device); }

// [[Rcpp::export(rng = false)]]
void cpp_cuda_load_library(const std::string& name) { cubreed::cuda_load_library(name); }

// [[Rcpp::export(rng = false)]]
double cpp_cuda_free_bytes() { return cubreed::cuda_free_bytes(); }
