"""Classify scikit-learn's handwritten digits, taking k from the square-root rule.

The images are part of the UCI optical digits of E. Alpaydin and C. Kaynak.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from vicinal import KNeighborsClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = KNeighborsClassifier(n_neighbors="sqrt").fit(X_train, y_train)
print(f"k = {model.k_}, the square root of {len(X_train)} training images")
print(f"accuracy: {model.score(X_test, y_test):.2%} of {len(X_test)} test images")

posteriors = model.predict_proba(X_test)
by_certainty = np.argsort(-posteriors.max(axis=1), kind="stable")
print("\nposteriors k_i / k, from the most certain image to the least:")
print("true  predicted", *(f"{digit:>4}" for digit in model.classes_))
for row in by_certainty[np.linspace(0, len(X_test) - 1, 8).astype(int)]:
    predicted = model.classes_[posteriors[row].argmax()]
    print(f"{y_test[row]:>4}  {predicted:>9}", *(f"{share:.2f}" for share in posteriors[row]))
