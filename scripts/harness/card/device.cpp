// A second torch device, "card", which lives in RAM. It runs the CPU's kernels under CUDA's rules:
// devices don't mix (but for scalars and indices), nor do precisions in a product, and it has
// generators of its own. It counts the bytes that it holds, and those copied on and off it.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include <atomic>
#include <set>

namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::IValue;
using c10::Storage;

const c10::Device CARD(c10::kPrivateUse1, 0);
const c10::Device CPU(c10::kCPU);
const std::set<std::string> INDEXING{"aten::index", "aten::index_put_", "aten::_index_put_impl_"};
const std::set<std::string> PRODUCTS{"aten::mm",      "aten::addmm",       "aten::bmm",
                                     "aten::baddbmm", "aten::convolution", "aten::scaled_dot_product_attention"};

std::atomic<int64_t> bytes_held, bytes_on, bytes_off;
// A copy of just this size is counted and not made, so that full-size weights need no RAM.
std::atomic<int64_t> ballast_size;

// Storage on the card is a handle on storage in RAM.

struct Block {
  Storage ram;
  int64_t size;
};

void release(void* context) {
  auto* block = static_cast<Block*>(context);
  bytes_held -= block->size;
  delete block;
}

c10::DataPtr handle_on(const Storage& ram) {
  auto* block = new Block{ram, static_cast<int64_t>(ram.nbytes())};
  bytes_held += block->size;
  return {ram.mutable_data(), block, release, CARD};
}

struct Allocator : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    return handle_on(Storage({}, size, c10::GetCPUAllocator(), true));
  }
  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }
} allocator;

Storage ram_behind(const Storage& on_card) {
  return static_cast<Block*>(on_card.data_ptr().get_context())->ram;
}

// A tensor laid out like `model`, over other storage.
Tensor alias(const Tensor& model, Storage storage, DispatchKey key) {
  auto made = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), model.dtype());
  made.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(), model.storage_offset());
  return made;
}

struct Generator : at::CPUGeneratorImpl {
  Generator() { device_ = CARD; }
  void pose_as(c10::Device device) { device_ = device; }
};

// One operator call: its arguments are lowered to the CPU, and its results lifted to the card.
class Call {
 public:
  Call(const c10::OperatorHandle& op, torch::jit::Stack* stack)
      : op(op), stack(stack), name(op.schema().name()), specs(op.schema().arguments()),
        arguments(&*(stack->end() - specs.size())), is_copy(name == "aten::copy_") {}

  void run() {
    if (is_copy && count_copy()) return torch::jit::drop(*stack, specs.size() - 1);
    for (size_t index = 0; index < specs.size(); index++) lower_argument(index);
    at::AutoDispatchBelowADInplaceOrView below;
    widen_product();
    op.redispatchBoxed(c10::DispatchKeySet(DispatchKey::CPU), stack);
    if (generator) generator->pose_as(CARD);
    for (auto& twin : twins) follow_changes(twin);
    for (auto result = stack->end() - op.schema().returns().size(); result != stack->end(); ++result)
      map_tensors(*result, [&](const Tensor& tensor) { return lifted(tensor); });
  }

 private:
  struct Twin {
    Tensor on_card, in_ram;
  };

  const c10::OperatorHandle& op;
  torch::jit::Stack* stack;
  const std::string& name;
  const std::vector<c10::Argument>& specs;
  IValue* arguments;
  const bool is_copy;
  std::vector<Twin> twins;
  std::vector<Storage> storages;
  Generator* generator = nullptr;
  std::optional<at::ScalarType> half;

  // True if counting is all there is to do.
  bool count_copy() {
    const Tensor &to = arguments[0].toTensor(), &from = arguments[1].toTensor();
    if (to.is_cpu() == from.is_cpu()) return false;
    (to.is_cpu() ? bytes_off : bytes_on) += to.nbytes();
    return static_cast<int64_t>(to.nbytes()) == ballast_size;
  }

  template <class Change>
  static void map_tensors(IValue& value, Change change) {
    if (value.isTensor()) {
      value = change(value.toTensor());
    } else if (value.isTensorList()) {
      auto tensors = value.toTensorVector();
      for (auto& tensor : tensors) tensor = change(tensor);
      value = tensors;
    } else if (value.isOptionalTensorList()) {
      c10::List<std::optional<Tensor>> tensors;
      for (auto& item : value.toListRef())
        tensors.push_back(item.isNone() ? std::nullopt : std::optional(change(item.toTensor())));
      value = tensors;
    }
  }

  void lower_argument(size_t index) {
    IValue& value = arguments[index];
    if (value.isDevice()) {
      value = CPU;
    } else if (value.isStorage()) {
      value = ram_behind(storages.emplace_back(value.toStorage()));
    } else if (value.isGenerator()) {
      TORCH_CHECK(value.toGenerator().device() == CARD, "Expected a 'card' device type for generator but found 'cpu'");
      generator = static_cast<Generator*>(value.toGenerator().unsafeGetGeneratorImpl());
      generator->pose_as(CPU);
    } else {
      map_tensors(value, [&](const Tensor& tensor) { return lowered(tensor, specs[index]); });
    }
  }

  Tensor lowered(const Tensor& tensor, const c10::Argument& spec) {
    if (!tensor.defined()) return tensor;
    if (tensor.is_cpu()) {
      const bool is_written = spec.alias_info() && spec.alias_info()->isWrite();
      const bool is_index = INDEXING.count(name) && spec.name() == "indices";
      TORCH_CHECK(is_copy || is_index || (tensor.dim() == 0 && !is_written),
                  "Expected all tensors to be on the same device, but found card:0 and cpu (", name, ", ", spec.name(), ")");
      return tensor;
    }
    storages.push_back(tensor.storage());
    twins.push_back({tensor, alias(tensor, ram_behind(tensor.storage()), DispatchKey::CPU)});
    return twins.back().in_ram;
  }

  // Half-precision products add up in float32, as tensor cores do. A CPU is far faster at that too.
  void widen_product() {
    if (!PRODUCTS.count(name) || !op.schema().overload_name().empty()) return;
    if (arguments[0].toTensor().element_size() != 2) return;
    half = arguments[0].toTensor().scalar_type();
    for (size_t index = 0; index < specs.size(); index++) {
      if (!arguments[index].isTensor()) continue;
      const Tensor tensor = arguments[index].toTensor();
      if (!tensor.defined() || !tensor.is_floating_point()) continue;
      TORCH_CHECK(tensor.scalar_type() == *half, name, " mixes ", *half, " and ", tensor.scalar_type());
      arguments[index] = tensor.to(at::kFloat);
    }
  }

  // A view of an argument must share that argument's storage.
  Storage storage_for(const Storage& ram) {
    for (auto& known : storages) {
      if (!ram_behind(known).is_alias_of(ram)) continue;
      if (known.data() != ram.data()) {  // It was resized.
        known.set_data_ptr_noswap(handle_on(ram));
        known.set_nbytes(ram.nbytes());
      }
      return known;
    }
    return storages.emplace_back(Storage({}, ram.nbytes(), handle_on(ram), &allocator, true));
  }

  // An operator may have given an argument another shape, or other storage.
  void follow_changes(Twin& twin) {
    auto &card = twin.on_card, &ram = twin.in_ram;
    auto storage = storage_for(ram.storage());
    if (!storage.is_alias_of(card.storage())) card.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
    if (card.sizes() != ram.sizes() || card.strides() != ram.strides() || card.storage_offset() != ram.storage_offset())
      card.unsafeGetTensorImpl()->set_sizes_and_strides(ram.sizes(), ram.strides(), ram.storage_offset());
  }

  Tensor lifted(Tensor result) {
    for (auto& twin : twins)
      if (result.is_same(twin.in_ram)) return twin.on_card;
    if (!result.defined() || is_copy) return result;
    if (half) result = result.to(*half);
    return alias(result, storage_for(result.storage()), DispatchKey::PrivateUse1);
  }
};

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) { Call(op, stack).run(); }
auto kernel() { return torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>(); }

struct Guard : c10::impl::NoOpDeviceGuardImpl<c10::kPrivateUse1> {
  c10::Device exchangeDevice(c10::Device) const override { return CARD; }
  c10::Device getDevice() const override { return CARD; }
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  at::Generator getNewGenerator(c10::DeviceIndex) const override { return at::make_generator<Generator>(); }
};

// Lets `.data =` move a weight, which keeps tied weights tied.
bool can_take_data_of(const Tensor&, const Tensor&) { return true; }

}  // namespace

extern "C" int64_t card_held() { return bytes_held; }
extern "C" int64_t card_moved_on() { return bytes_on; }
extern "C" int64_t card_moved_off() { return bytes_off; }
extern "C" void card_set_ballast_size(int64_t size) { ballast_size = size; }

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) { library.fallback(kernel()); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  c10::SetAllocator(c10::kPrivateUse1, &allocator);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  // An operator with a composite kernel never reaches the fallback, so each is registered by name.
  std::set<std::string> names{"aten::copy_", "aten::convolution", "aten::scaled_dot_product_attention"};
  auto& dispatcher = c10::Dispatcher::singleton();
  for (auto& op : dispatcher.getAllOpNames())
    if (op.name.starts_with("aten::") && dispatcher.findOp(op)->hasKernelForDispatchKey(DispatchKey::CPU))
      names.insert(op.overload_name.empty() ? op.name : op.name + "." + op.overload_name);
  for (auto& name : names) library.impl(name.c_str(), kernel());
  library.impl("_has_compatible_shallow_copy_type", can_take_data_of);
}
