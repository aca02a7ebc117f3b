// SPDX-License-Identifier: MIT
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "rig.h"

namespace gpurt::test {
namespace {

constexpr int kSwappable = GPURT_SETTING_SWAPPABLE;
constexpr u64 kCard = 100;
constexpr Program kBusy{.slice = 5ms};

// A process that follows uapi/gpurt_swap.h, and moves one byte a millisecond each way.
struct Job {
  Tenant& tenant;
  u64 size;
  gpurt_claim claim = GPURT_CLAIM_ENDLESS;  // zero while it needs nothing
  bool movable = true;
  bool deaf = false;
  u64 present = 0;
  gpurt_order order{};
  Time whole{};  // for how long all of it has been there
  bool refused = false;
  u64 growth = 0;  // what more it allocates, a byte at a time, whenever all is there

  u64 evictions() const { return tenant.context.counters[GPURT_COUNTER_EVICTIONS]; }
};

class Room : public testing::Test, public Rig {
 protected:
  Job& job(u64 size, Settings settings = {}, bool busy = true) {
    gpurt_vgpu& own = vgpu(settings);
    EXPECT_EQ(set(own, {{kSwappable, 1}}), 0);
    Tenant& added = attach(own, kBusy, busy ? 0s : kForever);
    gpurt_memory charge{};
    charge.bytes = static_cast<s64>(size);
    EXPECT_EQ(gpurt_memory_charge(&added.context, &charge), 0);
    return jobs.emplace_back(Job{added, size});
  }

  Job& settled(u64 size, Settings settings = {}, bool busy = true) {
    Job& added = job(size, settings, busy);
    until([&] { return added.present == size; });
    play(1ms);
    return added;
  }

  void end(Job& ended) {
    kill(ended.tenant);
    jobs.remove_if([&](const Job& each) { return &each == &ended; });
  }

  u64 free() const {
    u64 left = kCard;
    for (const Job& each : jobs) left -= each.present;
    return left;
  }

  void play(Time duration) {
    for (const Time end = now + duration; now < end; run(1ms))
      for (Job& each : jobs) step(each);
  }

  // Returns how long it took.
  template <class Condition>
  Time until(Condition condition) {
    const Time start = now;
    while (!condition() && now < start + 60s) play(1ms);
    EXPECT_TRUE(condition());
    return now - start;
  }

  std::list<Job> jobs;
  u64 evicted = 0;

 private:
  void step(Job& job) {  // NOLINT(misc-no-recursion): once
    if (job.deaf) return;
    gpurt_context_order(&job.tenant.context, &job.order);
    if (job.order.verdict == GPURT_VERDICT_REFUSED) job.refused = true;
    if (job.order.keep_bytes < job.present) --job.present, ++evicted;
    if (job.order.verdict == GPURT_VERDICT_TAKE && job.present < job.size && free()) ++job.present;
    if (job.present == job.size) job.whole += 1ms;

    const u64 away = job.size - job.present;
    gpurt_report report{};
    report.movable_bytes = job.movable ? job.present : 0;
    report.swapped_bytes = away;
    report.short_bytes = away - std::min(away, free());
    const bool evicting = job.order.keep_bytes < job.present;
    report.claim = away && !evicting && !job.refused ? job.claim : GPURT_CLAIM_NONE;
    report.order.serial = job.order.serial;
    ASSERT_EQ(gpurt_context_report(&job.tenant.context, &report, ns(now)), 0);
    if (away || !job.growth) return;
    --job.growth;
    ++job.size;
    step(job);
  }
};

TEST_F(Room, OnlyTheShortfallIsEvictedAndBothMoveAtOnce) {
  Job& idle = settled(60, {}, /*busy=*/false);
  idle.claim = GPURT_CLAIM_NONE;
  play(5s);
  const Job& newcomer = job(60);
  EXPECT_LE(until([&] { return newcomer.present == 60; }), 63ms);
  EXPECT_EQ(idle.present, 40U);
  EXPECT_EQ(idle.evictions(), 1U);
  EXPECT_EQ(idle.tenant.state(), GPURT_STATE_SWAPPED);
}

TEST_F(Room, SwappingTakesItsPercentageAndTurnsGoByShare) {
  for (const u64 share : {100, 300}) {
    const Job &first = settled(60, {{kShare, share}}), &second = settled(60);
    play(5s);
    const Time before[] = {first.whole, second.whole};
    play(60s);
    const double times[] = {double((first.whole - before[0]) / 1ms),
                            double((second.whole - before[1]) / 1ms)};
    EXPECT_NEAR(times[0] / times[1], double(share) / 100, double(share) / 1500);
    EXPECT_NEAR((times[0] + times[1]) / 60000, share == 100 ? 0.95 : 0.974, 0.01);
    while (!jobs.empty()) end(jobs.front());
  }
}

TEST_F(Room, AnIdleContextLosesItsTurn) {
  settled(60, {}, /*busy=*/false).claim = GPURT_CLAIM_NONE;
  const Job& newcomer = job(60);
  // Twice what its own room took, and not nineteen times.
  EXPECT_NEAR(until([&] { return newcomer.present > 0; }) / 1ms, 122, 4);
}

TEST_F(Room, AHigherPriorityNeitherWaitsNorGivesWayWhileItWorks) {
  const Job& low = settled(60);
  Job& high = job(60, {{kPriority, 1}});
  EXPECT_LE(until([&] { return high.present == 60; }), 63ms);
  play(40s);
  EXPECT_EQ(high.evictions(), 0U);
  end(high);
  EXPECT_LE(until([&] { return low.present == 60; }), 23ms);
}

TEST_F(Room, VictimsGoByPriorityAndThenIdleness) {
  Job* const holders[] = {&settled(25, {{kPriority, 1}}, false), &settled(25, {}, false),
                          &settled(25, {}, false), &settled(25)};
  for (Job* each : holders) each->claim = GPURT_CLAIM_NONE;
  settled(35, {{kPriority, 2}});
  const u64 kept[] = {25, 0, 15, 25};
  for (int i = 0; i < 4; ++i) EXPECT_EQ(holders[i]->present, kept[i]) << i;
}

TEST_F(Room, ALargeJobIsNotStarvedBySmallOnes) {
  for (int i = 0; i < 6; ++i) settled(20);
  const Job& large = job(kCard);
  play(30s);
  EXPECT_GT(large.whole, 10s);
  for (const Job& each : jobs) EXPECT_GT(each.whole, 2s);
}

TEST_F(Room, JobsThatGrowDoNotEvictEachOtherAtEveryStep) {
  for (const u64 size : {15, 5, 10, 17, 12}) settled(size);
  play(500ms);
  for (Job& each : jobs) each.growth = 3 * each.size;
  until([&] { return std::ranges::none_of(jobs, &Job::growth); });
  // They come to 236, so 136 must leave.
  EXPECT_LE(evicted, 200U);
}

TEST_F(Room, AJobThatGrowsHoldsUpNoLowerPriority) {
  settled(kCard, {}, /*busy=*/false).claim = GPURT_CLAIM_NONE;
  play(3s);
  Job& growing = settled(1, {{kPriority, 1}});
  const Job& low = job(10);
  ++growing.size;
  EXPECT_LE(until([&] { return low.present == 10; }), 20ms);
}

TEST_F(Room, AJobThatGrowsLateInALongTurnGivesWay) {
  settled(30, {}, /*busy=*/false).claim = GPURT_CLAIM_NONE;
  Job& holder = settled(70, {{kShare, 300}});
  const Job& head = job(60);
  play(1500ms);
  ASSERT_EQ(head.present, 0U);
  holder.size += 5;
  EXPECT_LE(until([&] { return head.present > 0; }), 5ms);
}

TEST_F(Room, AJobThatPassesKeepsItsPlace) {
  for (int i = 0; i < 3; ++i) settled(80);
  Job& small = settled(10);
  play(3s);
  small.growth = 20;
  EXPECT_LE(until([&] { return !small.growth; }), 500ms);
}

TEST_F(Room, ASmallJobRunsBesideLargeOnesWithoutDelayingThem) {
  const Job &first = settled(70), &second = settled(70), &small = settled(25);
  play(5s);
  const Time before[] = {first.whole, second.whole, small.whole};
  play(60s);
  EXPECT_GT(first.whole - before[0], 27s);
  EXPECT_GT(second.whole - before[1], 27s);
  EXPECT_GT(small.whole - before[2], 50s);
}

TEST_F(Room, AJobThatMustWaitForAnEndLetsOthersPass) {
  Job& fixed = settled(60);
  fixed.movable = false;
  Job& large = job(60);
  large.claim = GPURT_CLAIM_PATIENT;
  Job& brief = job(60);
  brief.claim = GPURT_CLAIM_BRIEF;
  settled(30);
  play(30s);
  EXPECT_TRUE(brief.refused);
  EXPECT_FALSE(large.refused);
  end(fixed);
  until([&] { return large.present == 60; });
}

TEST_F(Room, AJobThatMustWaitForAHigherPriorityLetsOthersPass) {
  settled(60, {{kPriority, 1}});
  const Job& large = job(60);
  const Job& small = job(10);
  EXPECT_LE(until([&] { return small.present == 10; }), 15ms);
  EXPECT_EQ(large.present, 0U);
}

TEST_F(Room, AFigureFromBeforeTheRoomWasFreedRefusesNobody) {
  Job& fixed = settled(60);
  fixed.movable = false;
  Job& waiting = job(60);
  waiting.claim = GPURT_CLAIM_PATIENT;
  play(5s);
  waiting.deaf = true;
  gpurt_memory all{};
  all.bytes = -60;
  ASSERT_EQ(gpurt_memory_charge(&fixed.tenant.context, &all), 0);
  fixed.size = fixed.present = 0;
  play(5s);
  waiting.deaf = false;
  until([&] { return waiting.present == 60; });
}

TEST_F(Room, AVictimThatStillHasWorkIsWaitedForLonger) {
  settled(60).deaf = true;
  Job& waiting = job(60);
  waiting.claim = GPURT_CLAIM_PATIENT;
  play(60s);
  EXPECT_NEAR(until([&] { return waiting.refused; }) / 1s, 41, 1);
}

TEST_F(Room, OthersYieldToAnExclusiveClaimantAlone) {
  gpurt_context &claimant = job(60).tenant.context, &other = job(10).tenant.context;
  const auto charge = [](gpurt_context& context, u32 flags) {
    gpurt_memory one{.bytes = 1, .flags = flags, .pad = 0, .used = 0, .max = 0};
    return gpurt_memory_charge(&context, &one);
  };
  for (const gpurt_claim claim : {GPURT_CLAIM_BRIEF, GPURT_CLAIM_NONE}) {
    gpurt_report report{};
    report.claim = claim;
    report.flags = GPURT_REPORT_EXCLUSIVE;
    ASSERT_EQ(gpurt_context_report(&claimant, &report, ns(now)), 0);
    EXPECT_EQ(charge(other, GPURT_MEMORY_YIELD), claim ? -EAGAIN : 0);
    EXPECT_EQ(charge(other, 0), 0);
    EXPECT_EQ(charge(claimant, GPURT_MEMORY_YIELD), 0);
  }
}

TEST_F(Room, ADeafVictimIsPassedOverAndThenGivenUp) {
  Job &deaf = settled(40, {}, false), &other = settled(40, {}, false);
  deaf.deaf = true;
  other.claim = GPURT_CLAIM_NONE;
  play(5s);
  Job& first = job(40);
  EXPECT_NEAR(until([&] { return first.present == 40; }) / 1ms, 2550, 60);
  end(first);

  Job& second = job(80);
  second.claim = GPURT_CLAIM_PATIENT;
  play(2s);
  const Job& small = job(10);
  EXPECT_LE(until([&] { return small.present == 10; }), 3s);
  EXPECT_LE(until([&] { return second.refused; }), 12s);
}

TEST_F(Room, AStoppedClaimantLapses) {
  Job& frozen = job(60);
  play(10ms);
  frozen.deaf = stopped = true;
  const Job& next = job(60);
  EXPECT_NEAR(until([&] { return next.present == 60; }) / 1ms, 2590, 60);
  frozen.deaf = stopped = false;
  until([&] { return frozen.present == 60; });
}

TEST_F(Room, NothingIsEvictedOnceAVgpuIsNoLongerSwappable) {
  Job& holder = settled(60, {}, false);
  ASSERT_EQ(set(*holder.tenant.context.vgpu, {{kSwappable, 0}}), 0);
  job(60);
  play(20s);
  EXPECT_EQ(holder.present, 60U);
}

TEST_F(Room, EveryJobGetsTurnsWhoeverComesAndGoes) {
  std::mt19937 chance(8);  // NOLINT(cert-msc*): it must repeat
  for (int round = 0; round < 40; ++round) {
    if (jobs.size() > 1 + chance() % 6) end(*std::next(jobs.begin(), chance() % 2));
    job(1 + chance() % kCard, {{kShare, 50 + chance() % 100}}, chance() % 2);
    play(1ms * (chance() % 300));
  }
  for (Job& each : jobs) each.whole = {};
  until([&] { return std::ranges::all_of(jobs, [](const Job& each) { return each.whole > 0s; }); });
  while (!jobs.empty()) end(jobs.front());
  run(1s);
  EXPECT_EQ(device.room.movable_bytes, 0U);
  EXPECT_EQ(timer, GPURT_NEVER);
}

}  // namespace
}  // namespace gpurt::test
