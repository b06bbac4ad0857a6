"""Inventory control: the optimal policy has a reorder point and an order-up-to level."""

import rewardrate as rr

model = rr.tasks.Inventory(capacity=30, demand=6).model
best = rr.solve(model)
orders = {stock: order for stock, order in best.policy.items() if order}
levels = sorted({stock + order for stock, order in orders.items()})
print(f"With {max(orders)} or fewer in stock, fill up to {levels}. That costs {best.rate:.2f} a period.")

base_stock_evaluations = [
    rr.evaluate(model, [max(level - stock, 0) for stock in model.states]) for level in model.states
]
baseline = min(base_stock_evaluations, key=lambda evaluation: evaluation.rate)
print(f"Topping up every period costs {baseline.rate:.2f} at best.")
