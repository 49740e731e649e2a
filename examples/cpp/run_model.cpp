// Runs a traced flat module: run_model MODEL.pt INPUTS.pt
//
// INPUTS.pt is torch.save(flat.inputs(batch), ...). Prints one line for each output tensor.
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <fstream>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: run_model MODEL.pt INPUTS.pt\n";
    return 2;
  }
  auto model = torch::jit::load(argv[1]);
  std::ifstream file(argv[2], std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  const auto inputs = torch::jit::pickle_load(bytes).toTuple()->elements().vec();

  // Always a tuple of tensors, whatever lists and dicts the Python model returned.
  const auto outputs = model.forward(inputs).toTuple();
  for (const auto& output : outputs->elements()) {
    const auto values = output.toTensor().flatten();
    for (int64_t i = 0; i < values.numel(); ++i) {
      std::cout << (i ? " " : "") << std::setprecision(9) << values[i].item<double>();
    }
    std::cout << "\n";
  }
}
