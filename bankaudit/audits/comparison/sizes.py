"""The size of a departure from a curve, in words that stay true of a flat or extreme item."""


def in_b(effect: float, logits_per_b: float, slope: float) -> str:
    """In logits instead, for an item whose effect is not measured by its own slope."""
    if slope == logits_per_b:
        return f"{abs(effect):.2f} in b"
    return f"{abs(effect * logits_per_b):.2f} logits (it is too flat for b to mean much)"


def contradiction(banked: tuple[float, float], found: tuple[float, float]) -> str:
    """Each is a slope and a difficulty."""
    return (
        f"Its responses contradict its banked values (a = {banked[0]:.3g}, b = {banked[1]:.3g}): "
        f"they give a = {found[0]:.2f} and b = {found[1]:.2f}. Check the bank's entry, or "
        "recalibrate the item."
    )
