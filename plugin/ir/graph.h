// Tenon's form of a TensorFlow graph. Nothing of TensorFlow is included; tensorflow/nodes.cc
// converts.

#ifndef TENON_PLUGIN_IR_GRAPH_H_
#define TENON_PLUGIN_IR_GRAPH_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "plugin/ir/tensor.h"

namespace tenon::ir {

struct Node;
struct Loop;
class Graph;

// An output of a node, or for kControl its having run.
struct Edge {
  static constexpr int kControl = -1;

  bool is_control() const { return port == kControl; }
  DType type() const;
  bool operator==(const Edge& other) const { return node == other.node && port == other.port; }
  bool operator<(const Edge& other) const;

  Node* node;
  int port = 0;
};

// A boolean reads as an integer, a float as its bits, and a shape of known rank as its sizes.
using Attribute = std::variant<int64_t, std::string, DType, std::vector<int64_t>>;

// What the backend keeps for a node: its definition, and TensorFlow's kernel for it.
struct HostOp {
  virtual ~HostOp() = default;
};

// What a region makes of a node.
enum class Role {
  kOutside,  // It stays with TensorFlow's executor.
  kLight,    // It passes values on, or computes with shapes and counters.
  kHost,     // Arithmetic, by TensorFlow's own kernel.
  kTuned,    // Arithmetic, by Tenon.
};

struct Node {
  // An attribute that the node lacks reads as 0 or empty.
  template <typename T>
  T Get(const std::string& name) const {
    const auto found = attributes.find(name);
    const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
    return value ? *value : T();
  }
  void Set(const std::string& name, Attribute value) {
    changes[name] = value;
    attributes[name] = std::move(value);
  }

  // Notes, for profiles, that this node does the work of `part` as well.
  void Absorb(const Node& part);
  // Such as "border (Pad), conv (Conv2D)": what the node has absorbed, and then itself.
  std::string Parts() const;

  int data_inputs() const;
  bool has_controls() const { return data_inputs() < static_cast<int>(inputs.size()); }

  int id;  // Its place in the graph.
  std::string name, op;
  std::vector<Edge> inputs;  // Control edges come last.
  std::vector<DType> output_types;
  std::map<std::string, Attribute> attributes;
  std::map<std::string, Attribute> changes;  // Those that differ from its definition's.
  std::string absorbed;

  TensorPtr constant;                 // Of a Const.
  bool is_uniform = false;            // Whether all of its elements are known to be equal.
  std::optional<Shape> spread_shape;  // Of a large such one, whose `constant` is then a scalar.

  std::shared_ptr<Loop> loop;  // Of a kLoopOp.
  std::shared_ptr<HostOp> host;

  Role role = Role::kOutside;
  bool may_be_tuned = false;  // Not if it was placed on the CPU, or has unusual attributes.
  bool is_stateful = false;
  bool may_wait = false;     // For something that no edge shows, as a dequeue does.
  bool releases = false;     // May end such a wait, as an enqueue does.
  bool may_be_dead = false;  // Of a receive: the sender may be in a branch that is not taken.
  bool removed = false;

  // These hold from one Graph::Index to the next change.
  std::vector<Node*> users;  // One for each edge.
  // Equal for two nodes only if, in any iteration of any loop, both run or neither does.
  int condition = 0;
};

class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;  // Edges point at the nodes.

  Node& Add(const std::string& name, const std::string& op);
  // Adds a node like `node`, which may be another graph's, but with no inputs.
  Node& AddCopy(const Node& node);
  // A graph that runs takes its arguments from the first kind, and gives its results to the second.
  Node& AddArgument(int index, DType type);
  Node& AddResult(int index, const Edge& value);

  // Refreshes `users` and `condition`, and returns the nodes with each after its inputs, a
  // loop's back edges aside. Returns none if there is no such order.
  std::vector<Node*> Index();

  // Makes every user of a key use its value instead.
  void Redirect(const std::map<Edge, Edge>& moved);

  std::deque<Node> nodes;
};

// A whole loop, as one node. That node's inputs are the initial values of the loop's variables and
// then what the loop only reads; its outputs are the variables' final values.
struct Loop {
  // Whether the variable goes round unchanged.
  bool IsInvariant(int variable) const;

  // One iteration, with its test and its Switches. It has an argument for each input. With n
  // variables, result i is the next value of variable i, and result n + i its final value; only
  // one of the two is live.
  Graph iteration;
  int variables = 0;
  // By variable, the Switch that passes it to the body, or null.
  std::vector<const Node*> switches;
  std::vector<const Node*> results;
};

inline bool IsBackEdge(const Edge& edge) {
  return edge.node->op == "NextIteration" || edge.node->op == "RefNextIteration";
}

// Follows an edge back through any Identity.
Edge Origin(Edge edge);

// Whether `producer` can become part of `user`, its only user, with nothing else the wiser.
bool CanAbsorb(const Node& user, const Node& producer);

}  // namespace tenon::ir

#endif  // TENON_PLUGIN_IR_GRAPH_H_
