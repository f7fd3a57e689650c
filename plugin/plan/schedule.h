// Decides which values each fused loop computes, which of them are stored, and the order of the
// steps. It takes time in proportion to the number of values.

#ifndef TENON_PLUGIN_PLAN_SCHEDULE_H_
#define TENON_PLUGIN_PLAN_SCHEDULE_H_

#include <vector>

#include "plugin/plan/order.h"
#include "plugin/plan/values.h"

namespace tenon::plan {

class Schedule {
 public:
  Schedule(const Values& values, const std::vector<bool>& is_live);

  // Whether the fused loop that is `unit` computes the operand itself, and does not load it.
  bool Computes(int unit, const Value& user, const View& operand) const;
  bool Stores(int unit, int value) const { return is_stored_[value] && unit_of_[value] == unit; }
  bool is_live(int value) const { return is_live_[value]; }

  std::vector<Unit> units;
  std::vector<std::vector<int>> orders;  // By scope: units.

 private:
  struct Use {
    int user;
    bool may_inline;
  };

  // stages.cc
  bool MayInline(const Value& user, const View& operand) const;
  int Gap(int from, int to) const;
  void FindUses();
  void PlaceEarly();
  void MoveToUsers();
  void ChooseStoredValues();

  // schedule.cc
  void FormUnits();
  void FillLoop(int unit);
  void AddNeeds(int unit);
  void PutReadsBeforeWrites();
  std::vector<int> Sinks() const;

  const Values& values_;
  const std::vector<bool>& is_live_;
  std::vector<int> live_;  // In order.
  // By value.
  std::vector<std::vector<int>> inputs_;  // Of its own scope; a loop's include its body's.
  std::vector<std::vector<Use>> uses_;
  std::vector<int> stage_, last_use_, unit_of_, marks_;
  std::vector<bool> is_stored_;
};

}  // namespace tenon::plan

#endif  // TENON_PLUGIN_PLAN_SCHEDULE_H_
