"""Classify scikit-learn's handwritten digits, choosing k = k1 * sqrt(n) by validation.

The images are part of the UCI optical digits of E. Alpaydin and C. Kaynak.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from vicinal import KNeighborsClassifierCV

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = KNeighborsClassifierCV().fit(X_train, y_train)
results = model.cv_results_
print(f"leave-one-out validation on {len(X_train)} training images:\n   k1    k  correct")
for k1, k, score in zip(results["param_k1"], results["k"], results["mean_test_score"], strict=True):
    print(f"{k1:5.3f} {k:4}   {score:.2%}" + ("  <- chosen" if k == model.k_ else ""))
print(f"\naccuracy: {model.score(X_test, y_test):.2%} of {len(X_test)} test images")
