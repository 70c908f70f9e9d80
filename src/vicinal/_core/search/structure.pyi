SLACK: int
MOST_LANES: int

class Structure:
    @property
    def batch_size(self) -> int: ...
