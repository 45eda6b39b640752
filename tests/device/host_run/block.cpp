// `swapcontext` makes two system calls, so contexts only start fibers, and `_longjmp` switches
// them.

#include "block.h"

#include <gradine/error.h>
#include <ucontext.h>

#include <csetjmp>
#include <cstring>
#include <memory>
#include <vector>

namespace gradine::gpu::host_run {
namespace {

int running_thread = -1;

/// While a thread waits for others, the scheduler runs.
struct Waiting {
  Waiting() { running_thread = -1; }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting() { running_thread = own; }

  int own = running_thread;
};

/// A fiber runs one thread after another, and keeps one only while that waits.
struct Fiber {
  std::jmp_buf resume;
  std::array<std::byte, 128 << 10> stack;
};

struct Meeting {
  int arrived = 0;
  Site site{};
  /// It goes up when the last thread arrives.
  Index round = 0;
};

struct ThreadState {
  bool done = false;
  /// Where it waits, for the round to pass.
  Fiber* fiber = nullptr;
  const Meeting* meeting = nullptr;
  Index round = 0;

  bool can_run() const { return !done && (meeting == nullptr || meeting->round != round); }
};

class Scheduler {
 public:
  static Scheduler& instance() {
    static auto* const scheduler = new Scheduler;
    return *scheduler;
  }

  void run(const Program& program, const void* arguments, Index block, bool descending) {
    std::memset(shared_.data(), 0xff, program.shared_bytes);
    block_ = {.program = &program, .arguments = arguments, .number = block};
    block_.descending = descending;
    block_.current = descending ? kThreads - 1 : 0;
    resume_current(&caller_);
    if (block_.finished == kThreads && !block_.diverged) return;
    // The fibers that wait are never resumed.
    idle_.clear();
    fibers_.clear();
    throw Error(std::string("host run: not all threads came to ") + block_.last.file_name() + ":" +
                std::to_string(block_.last.line()));
  }

  void meet_block(int index, Site site) { meet(index, block_.barrier, kThreads, site); }

  /// Lanes that are a round ahead fill the other set, while the last still read this one.
  const Offers& meet_warp(int index, Site site, const Offer& offer) {
    Meeting& meeting = block_.warps[index / kLanes];
    Offers& offers = offers_[index / kLanes][meeting.round % 2];
    offers[index % kLanes] = offer;
    meet(index, meeting, kLanes, site);
    return offers;
  }

  std::uint32_t vote(int index, Site site, bool condition) {
    Meeting& meeting = block_.warps[index / kLanes];
    std::uint32_t& votes = votes_[index / kLanes][meeting.round % 2];
    if (meeting.arrived == 0) votes = 0;
    votes |= static_cast<std::uint32_t>(condition) << index % kLanes;
    meet(index, meeting, kLanes, site);
    return votes;
  }

 private:
  struct Block {
    const Program* program = nullptr;
    const void* arguments = nullptr;
    Index number = 0;
    bool descending = false;
    int current = 0;
    int finished = 0;
    bool diverged = false;
    Site last{};
    Meeting barrier{};
    std::array<Meeting, kWarps> warps{};
    std::array<ThreadState, kThreads> threads{};
  };

  void meet(int index, Meeting& meeting, int size, Site site) {
    if (meeting.arrived > 0 && site.line() != meeting.site.line()) block_.diverged = true;
    if (!block_.diverged) block_.last = site;
    meeting.site = site;
    block_.threads[index] = {.fiber = running_, .meeting = &meeting, .round = meeting.round};
    const bool is_last = ++meeting.arrived == size;
    if (is_last) meeting = {.round = meeting.round + 1};
    choose_next(is_last && size == kThreads);
    resume_current(&running_->resume);
  }

  /// The next that can run in this warp, or else in the block; or -1.
  void choose_next(bool from_the_start) {
    const auto in_order = [&](int turn) { return block_.descending ? kThreads - 1 - turn : turn; };
    const auto take = [&](int turn) {
      block_.current = in_order(turn);
      return block_.threads[block_.current].can_run();
    };
    const int own = from_the_start ? -1 : in_order(block_.current);
    const int warp = std::max(own, 0) / kLanes * kLanes;
    for (int lane = 1; lane <= kLanes; ++lane) {
      if (take(warp + (own + lane) % kLanes)) return;
    }
    for (int turn = kLanes; turn < kThreads; ++turn) {
      if (take((warp + turn) % kThreads)) return;
    }
    block_.current = -1;
  }

  /// Leaves for the current thread, or for the caller if there is none, and returns through `from`.
  void resume_current(std::jmp_buf* from) {
    if (_setjmp(*from) != 0) return;
    if (block_.current < 0) _longjmp(caller_, 1);
    running_ = block_.threads[block_.current].fiber;
    if (running_ == nullptr && idle_.empty()) start_fiber();
    if (running_ == nullptr) {
      running_ = idle_.back();
      idle_.pop_back();
    }
    _longjmp(running_->resume, 1);
  }

  void start_fiber() {
    running_ = fibers_.emplace_back(std::make_unique_for_overwrite<Fiber>()).get();
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = running_->stack.data();
    context.uc_stack.ss_size = running_->stack.size();
    context.uc_link = nullptr;
    makecontext(&context, [] { instance().serve(); }, 0);
    setcontext(&context);
  }

  [[noreturn]] void serve() {
    while (true) {
      const int index = block_.current;
      running_thread = index;
      block_.program->body(block_.arguments, block_.number, index, shared_.data());
      running_thread = -1;
      block_.threads[index].done = true;
      ++block_.finished;
      choose_next(false);
      if (block_.current >= 0 && block_.threads[block_.current].fiber == nullptr) continue;
      idle_.push_back(running_);
      resume_current(&running_->resume);
    }
  }

  Block block_;
  std::jmp_buf caller_;
  Fiber* running_ = nullptr;
  std::vector<std::unique_ptr<Fiber>> fibers_;
  std::vector<Fiber*> idle_;
  std::array<std::array<Offers, 2>, kWarps> offers_{};
  std::array<std::array<std::uint32_t, 2>, kWarps> votes_{};
  alignas(kCacheLine) std::array<std::byte, kMostShared> shared_{};
};

}  // namespace

void run_block(const Program& program, const void* arguments, Index block, bool descending) {
  Scheduler::instance().run(program, arguments, block, descending);
}

int current_thread() { return running_thread; }

void meet_block(int index, Site site) {
  const Waiting waiting;
  Scheduler::instance().meet_block(index, site);
}

std::uint32_t vote(int index, Site site, bool condition) {
  const Waiting waiting;
  return Scheduler::instance().vote(index, site, condition);
}

std::uint32_t match(int index, Site site, int key) {
  const Waiting waiting;
  const Offer own{static_cast<std::uint32_t>(key)};
  const Offers& offers = Scheduler::instance().meet_warp(index, site, own);
  std::uint32_t lanes = 0;
  for (int lane = 0; lane < kLanes; ++lane) lanes |= offers[lane][0] == own[0] ? 1U << lane : 0;
  return lanes;
}

const Offers& meet_warp(int index, Site site, const Offer& offer) {
  const Waiting waiting;
  return Scheduler::instance().meet_warp(index, site, offer);
}

}  // namespace gradine::gpu::host_run
