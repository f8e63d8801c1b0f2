package main

func Example() {
	main()
	// Output:
	// 1000 visits, now on alice
	// 2000 visits, now on bob
	// 3000 visits, now on alice
}
